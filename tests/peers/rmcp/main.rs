//! rmcp as the client and as the server that `tests/tests/sdks` describes.

mod client;
mod server;

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["server", _era, transport] => server::run(transport).await,
        ["client", era, transport, target @ ..] => client::run(era, transport, target).await,
        _ => Err("usage: server ERA TRANSPORT | client ERA TRANSPORT TARGET...".into()),
    }
}
