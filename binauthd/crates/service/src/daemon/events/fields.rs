//! A refusal in the terms of the journal and of the audit log.

use binauth_host::audit::{Kind, Record};

use crate::{
    control::{Event, Verdict},
    daemon::outlets::JournalEntry,
};

pub(super) fn for_journal(event: &Event) -> JournalEntry {
    let finding = event.finding.as_ref();
    JournalEntry::refusal(event)
        .bytes("PATH", event.path.as_bytes())
        .field("VERDICT", Some(event.verdict))
        .field("REASON", Some(event.reason))
        .field("HOOK", Some(event.hook))
        .field("SHA256", event.sha256)
        .field("ID", event.id.as_ref())
        .field("PID", Some(event.pid))
        .field("UID", Some(event.uid))
        .field("AUID", event.auid)
        .field("SESSION", event.session)
        .field("TERMINAL", event.terminal.as_ref())
        .field("EXE", Some(&event.exe))
        .field("PROFILE", Some(&event.profile))
        .field("UNIT", event.unit.as_ref())
        .field("CONTAINER", event.container.as_ref())
        .field("IMAGE", event.image.as_ref())
        .field("IMAGE_ID", event.image_id)
        .field("LAYER", event.layer)
        .field("POD", event.pod.as_ref())
        .field("COUNT", Some(event.count))
        .field("KIND", finding.map(|it| it.kind))
        .field("SYMBOL", finding.map(|it| &it.symbol))
        .field("OFFSET", finding.map(|it| it.offset))
        .field("SUSPECT", finding.and_then(|it| it.suspect.as_ref()))
}

pub(super) fn for_audit(event: &Event) -> Record {
    let mut record = Record::new(Kind::Execution, "binauth-refusal")
        .plain("verdict", event.verdict)
        .plain("reason", event.reason)
        .plain("hook", event.hook)
        .untrusted("path", event.path.as_bytes())
        .plain("spid", event.pid)
        .plain("suid", event.uid)
        .plain("count", event.count);
    if let Some(session) = event.session {
        record = record.plain("session", session);
    }
    if let Some(sha256) = event.sha256 {
        record = record.plain("sha256", sha256);
    }
    if let Some(finding) = &event.finding {
        record = record
            .plain("kind", finding.kind)
            .untrusted("symbol", finding.symbol.as_bytes());
    }
    let has_run = event.verdict != Verdict::Denied;
    record.finish(event.exe.as_bytes(), event.terminal.as_deref(), has_run)
}
