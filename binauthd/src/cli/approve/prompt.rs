//! Asking the administrator.

use std::io::{self, Write};

/// Asks about one file. `rest` is set by an answer that goes for all the others too.
pub(super) fn ask(rest: &mut Option<bool>) -> io::Result<bool> {
    loop {
        write!(
            io::stderr(),
            "Enrol it? [y]es, [N]o, [a]ll the rest, [d]one: "
        )?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            return Ok(*rest.insert(false));
        }
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => return Ok(true),
            "" | "n" | "no" => return Ok(false),
            "a" | "all" => return Ok(*rest.insert(true)),
            "d" | "done" => return Ok(*rest.insert(false)),
            _ => {}
        }
    }
}
