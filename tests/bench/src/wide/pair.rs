//! Times two processes in turns: one under anywarp, and the peer.
//!
//! Each first prints a line for each of its rows, and an empty line. A row is what, size, the peer's
//! name and `held out` or `tuned`, with tabs between. Each then answers requests with a line:
//!
//! | Request | Answer |
//! |---|---|
//! | `save ROW FILE` | `ok`, once the peer has set up that row and written its result |
//! | `check ROW FILE` | `ok`, once anywarp's side has set it up and found the same result |
//! | `time` | The seconds for one run of that row |

use super::{Bench, Row};
use anyhow::{Context, Result, bail, ensure};
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// It is stopped between requests, since idle threads of OpenMP and others spin for a long time.
struct Side {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Side {
    fn start(command: &mut Command) -> Result<Self> {
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {command:?}"))?;
        let answers = BufReader::new(child.stdout.take().expect("it is a pipe")).lines();
        Ok(Self { child, answers })
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe { libc::kill(self.child.id().cast_signed(), signal) };
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.answers.next().context("the program has ended")??)
    }

    fn rows(&mut self) -> Result<Vec<String>> {
        std::iter::repeat_with(|| self.line())
            .take_while(|it| !matches!(it.as_deref(), Ok("")))
            .collect()
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        self.signal(libc::SIGCONT);
        writeln!(self.child.stdin.as_mut().expect("it is a pipe"), "{request}")?;
        let answer = self.line();
        self.signal(libc::SIGSTOP);
        answer
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        self.signal(libc::SIGCONT);
        // This closes its input, which ends it.
        let _ = self.child.wait();
    }
}

impl Bench<'_> {
    pub fn race(&self, ours: &mut Command, peer: &mut Command) -> Result<Vec<Row>> {
        let (mut sides, result) =
            ([Side::start(ours)?, Side::start(peer)?], tempfile::NamedTempFile::new()?);
        let listed = sides[0].rows()?;
        ensure!(listed == sides[1].rows()?, "the two sides have different rows");
        let mut rows = Vec::new();
        for (index, line) in listed.iter().enumerate() {
            let [what, size, peer, kind] = line.split('\t').collect::<Vec<_>>()[..] else {
                bail!("cannot read `{line}`");
            };
            if !self.is_chosen(what, size) {
                continue;
            }
            let mut measure = || {
                for (side, verb) in [(1, "save"), (0, "check")] {
                    let request = format!("{verb} {index} {}", result.path().display());
                    let answer = sides[side].ask(&request)?;
                    ensure!(answer == "ok", "{answer}");
                }
                self.in_turns(|side| Ok(sides[side].ask("time")?.parse()?))
            };
            let [seconds, peer_seconds] = measure().with_context(|| format!("{what}, {size}"))?;
            let [what, size, peer] = [what, size, peer].map(String::from);
            rows.push(Row {
                what,
                size,
                held_out: kind == "held out",
                seconds,
                peer,
                peer_seconds,
            });
        }
        Ok(rows)
    }
}
