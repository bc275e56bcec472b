//! Kernel modules: how their files are named, and which of their imports are risky.

use std::{fmt, os::unix::ffi::OsStrExt, path::Path};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::RawPath;

const SUFFIXES: [&str; 4] = [".ko", ".ko.xz", ".ko.zst", ".ko.gz"];

pub fn is_module(path: &Path) -> bool {
    let path = path.as_os_str().as_bytes();
    SUFFIXES
        .iter()
        .any(|suffix| path.ends_with(suffix.as_bytes()))
}

/// Goes by the names that distributions give a kernel's image.
pub(crate) fn is_kernel(path: &RawPath) -> bool {
    let name = path.name();
    name.starts_with(b"vmlinuz") || name.starts_with(b"vmlinux")
}

/// A kind of kernel interface that a rootkit needs and a driver does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    /// Finding symbols that the kernel does not export
    SymbolLookup,
    /// Rewriting the kernel's code
    TextPatching,
    /// Making kernel memory writable or executable
    PageTables,
    /// Giving a process other credentials for good
    Credentials,
    /// Intercepting kernel functions
    Hooking,
}

impl Risk {
    /// Leaves out what drivers and filesystems commonly use: the caching attributes of pages,
    /// `symbol_get`, tracepoints of their own, and credentials borrowed for one operation.
    pub fn of(symbol: &str) -> Option<Self> {
        let starts = |prefixes: &str| prefixes.split(' ').any(|start| symbol.starts_with(start));
        let is = |names: &str| names.split(' ').any(|name| name == symbol);
        Some(
            if starts("kallsyms_ module_kallsyms_")
                || is("find_module find_symbol for_each_kernel_tracepoint sys_call_table")
            {
                Self::SymbolLookup
            } else if starts("text_poke smp_text_poke aarch64_insn_patch aarch64_insn_write klp_")
                || is("patch_text copy_to_kernel_nofault probe_kernel_write")
            {
                Self::TextPatching
            } else if starts("lookup_address set_direct_map_")
                || is("set_memory_rw set_memory_ro set_memory_rox set_memory_x set_pages_rw")
                || is("native_write_cr0 native_write_cr4 init_mm update_mapping_prot")
            {
                Self::PageTables
            } else if is("commit_creds init_cred") {
                Self::Credentials
            } else if starts("register_kprobe register_kretprobe register_fprobe uprobe_register")
                || starts("register_ftrace_function register_ftrace_direct ftrace_set_filter")
                || is("register_wide_hw_breakpoint security_add_hooks security_hook_heads")
            {
                Self::Hooking
            } else {
                return None;
            },
        )
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
