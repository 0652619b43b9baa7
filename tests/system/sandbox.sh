#!/bin/bash
# Runs a command on a temporary overlay of the host, with mcpman installed and only a loopback interface.
# The shipped files then work unmodified, with their ports, paths and user. tests/system.sh creates the namespaces.
set -euo pipefail
(($$ == 1)) || { echo "run tests/system.sh instead: this script alone would modify the host" >&2; exit 1; }
export PATH=$PATH:/usr/sbin:/sbin
umask 022

ip link set lo up
mount -t tmpfs -o mode=755 tmpfs /run
for directory in /etc /var /usr/local; do
    layers=/run/layers$directory
    mkdir -p "$layers"/{upper,work}
    mount -t overlay -o "lowerdir=$directory,upperdir=$layers/upper,workdir=$layers/work" overlay "$directory"
done
export TMPDIR=/run/tmp
install -d -m 1777 "$TMPDIR" /run/lock
install -d -o www-data -g www-data /run/php
echo "127.0.0.1 localhost $HOSTNAME mcp.example.com www.example.com wp.example.com" >/etc/hosts
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY "${!STDT_@}" MCPMAN_CONFIG DB_PATH

# One certificate for every host name, signed by the only trusted CA.
certificate_directory=/etc/letsencrypt/live/mcp.example.com ca_file=/etc/ssl/certs/ca-certificates.crt
mkdir -p "$certificate_directory"
create_certificate() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@" 2>/dev/null; }
create_certificate -keyout /run/ca.key -out "$ca_file" -subj '/CN=Test CA' -addext keyUsage=critical,keyCertSign
create_certificate -keyout "$certificate_directory/privkey.pem" -out "$certificate_directory/fullchain.pem" \
    -subj /CN=mcp.example.com -CA "$ca_file" -CAkey /run/ca.key \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth \
    -addext 'subjectAltName=DNS:*.example.com,DNS:localhost,IP:127.0.0.1'
unset SSL_CERT_DIR
export SSL_CERT_FILE=$ca_file CURL_CA_BUNDLE=$ca_file NODE_EXTRA_CA_CERTS=$ca_file

rm -rf /etc/mcpman /var/lib/mcpman /etc/{apache2,nginx}/sites-enabled/*
systemd-sysusers - <systemd/mcpman.sysusers 2>/dev/null
install "${MCPMAN_TEST_BINARY:-target/debug/mcpman}" /usr/local/bin/mcpman
install target/debug/examples/conformance /usr/local/bin/mcpman-conformance
install -D -m 644 apache/mcpman.conf /etc/mcpman/apache.conf

# No exec: this shell is PID 1 and reaps orphans. Its exit kills every process in the sandbox.
"$@"
exit
