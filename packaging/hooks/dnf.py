"""Enrols a dnf transaction's code before rpm unpacks it, and retires what it replaced."""

import os
import subprocess

import dnf
import dnf.exceptions
import hawkey

BINAUTH = "/usr/bin/binauth"


class Binauth(dnf.Plugin):
    name = "binauth"

    def pre_transaction(self):
        arguments = [
            "--{}={}".format("signed" if self._is_checked(package) else "unsigned", package.localPkg())
            for package in self.base.transaction.install_set
        ]
        if not self._hook("dnf", *arguments):
            raise dnf.exceptions.Error("binauth could not enrol the packages; nothing was changed")
        # rpm's plugin then need not read the packages again.
        os.environ["BINAUTH_ANNOUNCED_BY"] = str(os.getpid())

    def transaction(self):
        os.environ.pop("BINAUTH_ANNOUNCED_BY", None)
        self._hook("settle", "rpm")

    def _is_checked(self, package):
        if package.reponame == hawkey.CMDLINE_REPO_NAME:
            return self.base.conf.localpkg_gpgcheck
        return package.repo.gpgcheck

    def _hook(self, *arguments):
        # The transaction may be for an image, or may have removed binauth.
        if self.base.conf.installroot != "/" or not os.path.exists(BINAUTH):
            return True
        try:
            return subprocess.call([BINAUTH, "hook", *arguments]) == 0
        except OSError as error:
            # dnf would log any other exception and go on.
            raise dnf.exceptions.Error("cannot run {}: {}".format(BINAUTH, error))
