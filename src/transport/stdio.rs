//! One message a line, on standard input and output.

use std::{
    io::{self, BufRead, BufWriter, Read, Write},
    sync::Arc,
    thread,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use crate::{
    auth::Principal,
    catalog::messages::{MessageReceiver, MessageSender, open_channel},
    config::limits::ByteLimit,
    protocol::error::RpcError,
    server::{RequestBody, Server},
};

/// Follows the last response. Waiting for every sender to be dropped would also wait for cancelled calls.
const END_OF_OUTPUT: Bytes = Bytes::new();

pub async fn serve_stdio(server: &Arc<Server>) -> io::Result<()> {
    let (line_sender, line_receiver) = mpsc::channel(1);
    let max_size = server.get_snapshot().settings.limits.request_size;
    // A detached thread, because a read of standard input cannot be interrupted and must not delay the exit.
    thread::Builder::new().name("stdin".into()).spawn(move || {
        let mut input = io::stdin().lock();
        while let Ok(Some(line)) = read_line(&mut input, max_size)
            && line_sender.blocking_send(line).is_ok()
        {}
    })?;
    let ((messages, message_receiver), (result_sender, write_result)) = (open_channel(), oneshot::channel());
    thread::Builder::new().name("stdout".into()).spawn(move || result_sender.send(write_lines(message_receiver)))?;

    let session = async {
        serve_owner_session(server.clone(), line_receiver, messages.clone()).await;
        messages.send(END_OF_OUTPUT).await;
        std::future::pending().await
    };
    let result = tokio::select! {
        never = session => never,
        result = write_result => result.unwrap_or(Ok(())),
    };
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Each of `lines` is a JSON-RPC message, or the reason why one could not be read.
pub async fn serve_owner_session(
    server: Arc<Server>,
    mut lines: mpsc::Receiver<Result<Bytes, RpcError>>,
    messages: MessageSender,
) {
    let owner = Arc::new(Principal::new_owner());
    let requests = stream::poll_fn(|context| lines.poll_recv(context)).then(async |line| match line {
        Ok(bytes) => {
            let (body, snapshot) = (RequestBody { bytes, memory: Default::default() }, server.get_snapshot());
            server.decode_request(&owner.id, body, &snapshot.settings.limits).await
        }
        Err(error) => error.into(),
    });
    server.serve_duplex_session(owner.clone(), requests, messages).await;
}

fn write_lines(mut receiver: MessageReceiver) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout());
    while let Some(line) = receiver.messages.blocking_recv().filter(|line| *line != END_OF_OUTPUT) {
        output.write_all(&line)?;
        output.write_all(b"\n")?;
        output.flush()?;
    }
    Ok(())
}

/// Skips blank lines. Returns `None` at the end of the input.
fn read_line(input: &mut impl BufRead, max_size: ByteLimit) -> io::Result<Option<Result<Bytes, RpcError>>> {
    loop {
        let mut line = Vec::new();
        if input.take(max_size.0 as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.len() > max_size.0 && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            let message = format!("The message is too large: the limit is {max_size}.");
            return Ok(Some(Err(RpcError::invalid_request(message))));
        }
        if !line.trim_ascii().is_empty() {
            return Ok(Some(Ok(line.into())));
        }
    }
}
