# Loaded before jaq's definitions. These bound the cost of jaq's native functions, which are renamed with a leading `_`.
# `_require_memory(n)` checks that n times the length of its input string is available.

def ascii_downcase: _require_memory(2) | _ascii_downcase;
def ascii_upcase: _require_memory(2) | _ascii_upcase;
def escape_sh: _require_memory(12) | _escape_sh;
def escape_html: _require_memory(12) | _escape_html;
def unescape_html: _require_memory(2) | _unescape_html;
def encode_uri: _require_memory(9) | _encode_uri;
def decode_uri: _require_memory(6) | _decode_uri;
def encode_base64: _require_memory(3) | _encode_base64;
def decode_base64: _require_memory(6) | _decode_base64;

# A directive of a few bytes can ask for 255 columns of padding.
def strftime($format): _strftime($format | _require_memory(128));
def strflocaltime($format): _strflocaltime($format | _require_memory(128));

# These take time proportional to their order, and cannot be interrupted.
def _check_order: if fabs > 100000 then "the order of a Bessel function is too large" | error_empty end;
def jn($order; $x): _jn($order | _check_order; $x);
def yn($order; $x): _yn($order | _check_order; $x);

# jaq's definitions call this one, so it cannot wait for the prelude.
def limit($count; f): if $count < 0 then f else _limit($count; f) end;
