//! A tokio server and its client, which take turns over TCP.

#[path = "../shapes.rs"]
mod shapes;

use std::{
    io::{self, Read, Write},
    net::TcpStream,
};

use shapes::{end_round, key, spare};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    runtime::Builder,
};

async fn serve(listener: TcpListener) -> io::Result<()> {
    let (mut connection, _) = listener.accept().await?;
    connection.set_nodelay(true)?;
    loop {
        let request = connection.read_u8().await?;
        key(2000);
        connection.write_u8(request).await?;
    }
}

fn main() -> io::Result<()> {
    shapes::begin();
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_io().build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let mut client = TcpStream::connect(listener.local_addr()?)?;
    client.set_nodelay(true)?;
    runtime.spawn(serve(listener));
    loop {
        client.write_all(&[1])?;
        client.read_exact(&mut [0])?;
        spare(1000);
        end_round();
    }
}
