//! Starts `llama-server` on the loopback address, and asks it to count.

use crate::launch::Run;
use crate::llama::{Count, Llama, kernels_in};
use anyhow::{Context, Result, bail, ensure};
use anywarp_harness::process::Group;
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    process::Stdio,
    time::{Duration, Instant},
};

const TOOL: &str = "llama-server";
const PATIENCE: Duration = Duration::from_secs(1800);

pub fn answers(llama: Llama<'_>, count: Count) -> Result<String> {
    let log_path = llama.log_path(TOOL, llama.options.device.name);
    let read_log = || fs::read(&log_path).map(|log| String::from_utf8_lossy(&log).into_owned());
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut command = llama.command(TOOL)?;
    command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
    command.stdout(Stdio::null()).stderr(File::create(&log_path)?);
    let (mut server, start) = (Group::spawn(&mut command)?, Instant::now());
    // Only its log shows that the port is this server's.
    while !read_log()?.contains(&format!("server is listening on http://{address}")) {
        if let Some(status) = server.wait(Duration::from_millis(200))? {
            bail!("{status}; see {}", log_path.display());
        }
        ensure!(start.elapsed() < PATIENCE, "it does not start; see {}", log_path.display());
    }
    let request = json!({"prompt": count.prompt, "n_predict": count.tokens, "temperature": 0});
    let answer = post(address, "/completion", &request)?;
    drop(server);
    let log = read_log()?;
    kernels_in(&log)?;
    let content = answer["content"].as_str().with_context(|| format!("it answered {answer}"))?;
    llama.counted(count, &Run { output: [count.prompt, content].concat(), log })
}

fn post(address: SocketAddr, path: &str, body: &Value) -> Result<Value> {
    let (mut stream, body) = (TcpStream::connect(address)?, body.to_string());
    stream.set_read_timeout(Some(PATIENCE))?;
    let length = body.len();
    let head = format!("Host: {address}\r\nConnection: close\r\nContent-Length: {length}");
    stream.write_all(format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").context("it did not answer")?;
    ensure!(head.starts_with("HTTP/1.1 200"), "it answered {response}");
    Ok(serde_json::from_str(body)?)
}
