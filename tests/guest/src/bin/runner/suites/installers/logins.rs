//! The shipped `developer` profile, in each kind of session.

use std::fs;

use crate::support::*;

const TRY_ALL: &str = "for path in /home/user/own /home/other/others /srv/outside; do
    $path 2>/dev/null || echo refused; done";
const ONLY_THE_OWN: &str = "built\nrefused\nrefused";

fn developer_profile() -> Configured {
    sh(
        "groupadd --force developer; usermod --append --groups developer user
        id other || useradd --create-home --groups developer other; chmod 755 /home/other",
    );
    for path in ["/home/user/own", "/home/other/others", "/srv/outside"] {
        // The profile would let a copy of any enrolled program run.
        write_executable(path, &PROGRAM.saying("built"));
    }
    fs::write("/srv/try-all", TRY_ALL).unwrap();
    configured(&fs::read_to_string("/usr/share/binauth/profiles/developer.toml").unwrap())
}

pub(super) fn a_developers_ssh_session_runs_what_is_in_their_own_home() {
    let _configured = developer_profile();
    allow_ssh();
    let in_session = |script: &str| try_sh(&format!("{SSH} '{script}'"));
    let session = in_session(
        "sh /srv/try-all; sudo ./own || echo not as root; binauth explain own; binauth explain ../other/others",
    );
    session.says(ONLY_THE_OWN).says("not as root");
    session
        .says("workspace of the profile developer")
        .says("others: denied");

    user_sh("/home/user/own").exits(126);
    user_sh("binauth explain /home/user/own")
        .exits(1)
        .says("under the profile developer");
    sh("gpasswd --delete user developer");
    in_session("./own").exits(126);
}

pub(super) fn so_do_their_console_and_cron_sessions() {
    let _configured = developer_profile();
    let _afterwards = Afterwards("rm /home/user/.bash_profile /etc/cron.d/test");
    sh(
        "echo 'sh /srv/try-all >console; exit' >/home/user/.bash_profile
        echo '@reboot user sh /srv/try-all >cron' >/etc/cron.d/test
        rm -f /run/crond.reboot; systemctl restart cron",
    );
    let _ended = try_sh("timeout 100 script -qec 'exec login -f user' /dev/null");
    for session in ["console", "cron"] {
        wait_until(session, || {
            fs::read_to_string(format!("/home/user/{session}"))
                .is_ok_and(|it| it.trim() == ONLY_THE_OWN)
        });
    }
}
