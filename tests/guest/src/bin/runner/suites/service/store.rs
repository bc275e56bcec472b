//! The store under a running daemon.

use crate::support::*;

pub(super) fn c9_a_full_disk_loses_nothing() {
    // Enough that no change fits into the slack of a file's last block.
    const FILES: usize = 200;
    let directory = enter_test_directory();
    many_scripts("old", FILES);
    many_scripts("new", FILES);
    enroll("old");
    sh(
        "systemctl stop binauthd; mkdir staging; mkfs.ext4 -q -m 0 /dev/vdb; mount /dev/vdb staging
        cp -a /var/lib/binauth/. staging; umount staging; mount /dev/vdb /var/lib/binauth",
    );
    let _restore = Afterwards(
        "systemctl stop binauthd; cp -a /var/lib/binauth/store later; umount /var/lib/binauth
        rm -r /var/lib/binauth/store; mv later /var/lib/binauth/store
        systemctl reset-failed binauthd; systemctl start binauthd",
    );
    sh(RESTART);
    sh(FILL_THE_DISK);

    let assert_unchanged = || {
        assert_runs("old/0");
        assert_refused("new/0");
        assert_eq!(records_under(&directory).len(), FILES);
    };
    binauth!("enroll", "new").exits(3).says("No space left");
    assert_unchanged();
    sh(RESTART);
    assert_unchanged();

    // The way to stop an attack and the way out need no free space.
    binauth!("revoke", "old").succeeds();
    assert_refused("old/0");
    {
        let _enforce = auditing();
        sh(RESTART);
        assert_runs("new/0");
    }
    assert_refused("old/0");

    sh("rm /var/lib/binauth/filler");
    enroll("new");
    sh(RESTART);
    assert_runs("new/0");
    assert_refused("old/0");
}
