//! Starts a session.

use postgres_protocol::{
    authentication::{
        md5_hash,
        sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256},
    },
    message::{
        backend::{BackendKeyDataBody, Message},
        frontend,
    },
};
use secrecy::ExposeSecret;

use super::stream::MessageStream;
use crate::{
    runtime::run_on_thread,
    source::sql::remote::{address::DatabaseAddress, error::DatabaseError},
};

/// Returns the key that cancels the session's statements.
pub async fn log_in(
    stream: &mut MessageStream,
    address: &DatabaseAddress,
) -> Result<BackendKeyDataBody, DatabaseError> {
    let create_error = |message: &str| DatabaseError::ConnectFailed(message.into());
    let get_password = || {
        let password = address.password.as_ref().map(|password| password.expose_secret().as_bytes());
        password.ok_or_else(|| create_error("the server requires a password, and the URL has none"))
    };
    let parameters = [
        ("user", &*address.user),
        ("database", &address.database),
        ("application_name", env!("CARGO_PKG_NAME")),
        ("client_encoding", "UTF8"),
    ];
    frontend::startup_message(parameters, &mut stream.output)?;
    let mut cancel_key = None;
    loop {
        stream.flush_output().await?;
        match stream.receive_message().await? {
            Message::AuthenticationOk => {}
            Message::AuthenticationCleartextPassword => {
                frontend::password_message(get_password()?, &mut stream.output)?
            }
            Message::AuthenticationMd5Password(body) => {
                let hash = md5_hash(address.user.as_bytes(), get_password()?, body.salt());
                frontend::password_message(hash.as_bytes(), &mut stream.output)?;
            }
            Message::AuthenticationSasl(_) => authenticate_with_scram(stream, get_password()?).await?,
            Message::BackendKeyData(key) => cancel_key = Some(key),
            Message::ReadyForQuery(_) => {
                return cancel_key.ok_or_else(|| create_error("the server sent no cancel key"));
            }
            _ => return Err(create_error("the authentication method is not supported; use scram-sha-256 or peer")),
        }
    }
}

async fn authenticate_with_scram(stream: &mut MessageStream, password: &[u8]) -> Result<(), DatabaseError> {
    let create_error = || DatabaseError::ConnectFailed("the server did not complete SCRAM authentication".into());
    let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
    frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), &mut stream.output)?;
    stream.flush_output().await?;
    let Message::AuthenticationSaslContinue(challenge) = stream.receive_message().await? else {
        return Err(create_error());
    };
    // This derives the key, with thousands of hash iterations.
    let mut scram = run_on_thread(move || scram.update(challenge.data()).map(|()| scram)).await?;
    frontend::sasl_response(scram.message(), &mut stream.output)?;
    stream.flush_output().await?;
    let Message::AuthenticationSaslFinal(proof) = stream.receive_message().await? else { return Err(create_error()) };
    Ok(scram.finish(proof.data())?)
}
