//! Writes Prometheus's text format.

use std::fmt::{Display, Write};

#[derive(Default)]
pub(super) struct Page(pub(super) String);

impl Page {
    pub(super) fn family<V: Display>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, V)>,
    ) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        let _ = writeln!(
            self.0,
            "# HELP binauth_{name} {help}\n# TYPE binauth_{name} {kind}"
        );
        for (labels, value) in samples {
            let _ = writeln!(self.0, "binauth_{name}{labels} {value}");
        }
    }

    pub(super) fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}
