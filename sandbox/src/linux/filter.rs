//! The seccomp filters: one refuses calls, and one tells us of network use.

use std::collections::BTreeMap;

use anyhow::Result;
use seccompiler::SeccompCmpOp::{Eq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule};

use crate::supervisor::{NetworkWatch, checked};

/// They would change the mounts, open files without a path, reach the kernel's key store, or make calls that no
/// filter sees.
const REFUSED: [libc::c_long; 18] = [
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_setns,
    libc::SYS_open_by_handle_at,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
];
const OPEN_TREE_ATTR: libc::c_long = 467;
/// On x86-64 each call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;

fn compile(calls: BTreeMap<i64, Vec<SeccompRule>>, action: SeccompAction) -> Result<BpfProgram> {
    let twins = calls.clone().into_iter().map(|(call, rules)| (call | X32, rules));
    let calls = calls.into_iter().chain(twins).collect();
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

fn rule(argument: u8, comparison: seccompiler::SeccompCmpOp, values: &[u64]) -> Result<SeccompRule> {
    let condition = |value: &u64| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison.clone(), *value);
    Ok(SeccompRule::new(values.iter().map(condition).collect::<Result<_, _>>()?)?)
}

/// `unix_sockets` says that something else keeps the program from other programs' sockets.
pub fn build(network: bool, unix_sockets: bool) -> Result<BpfProgram> {
    let mut families = Vec::new();
    if network {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| family as u64));
    }
    if unix_sockets {
        families.push(libc::AF_UNIX as u64);
    }
    let mut calls: BTreeMap<_, _> = REFUSED.into_iter().map(|call| (call, Vec::new())).collect();
    calls.insert(libc::SYS_socket, if families.is_empty() { Vec::new() } else { vec![rule(0, Ne, &families)?] });
    // These type into a terminal.
    calls.insert(libc::SYS_ioctl, vec![rule(1, Eq, &[libc::TIOCSTI as _])?, rule(1, Eq, &[libc::TIOCLINUX as _])?]);
    compile(calls, SeccompAction::Errno(libc::EPERM as u32))
}

/// Has the kernel tell this process whenever a descendant opens an IP socket. `None` if it cannot.
pub fn watch_network() -> Option<NetworkWatch> {
    let families = [libc::AF_INET, libc::AF_INET6].map(|family| rule(0, Eq, &[family as u64]).ok());
    let calls = [(libc::SYS_socket, families.into_iter().collect::<Option<_>>()?)];
    // seccompiler has no action for notifying, so another stands in for it.
    let mut program = compile(calls.into(), SeccompAction::Log).ok()?;
    let returns = program.iter_mut().filter(|step| u32::from(step.code) == libc::BPF_RET | libc::BPF_K);
    returns.filter(|step| step.k == libc::SECCOMP_RET_LOG).for_each(|step| step.k = libc::SECCOMP_RET_USER_NOTIF);
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr().cast() };
    // SAFETY: the program outlives the call, and seccompiler's steps have the kernel's layout.
    let listener = unsafe {
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize)).ok()?;
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        checked(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const filter)).ok()?
    };
    Some(Box::new(move |tell| serve(listener as i32, tell)))
}

/// Lets each call go on, after telling of the first.
fn serve(listener: i32, tell: &dyn Fn()) {
    let told = std::sync::Once::new();
    loop {
        // SAFETY: the structures are plain data, of the types that these requests take.
        unsafe {
            let mut call: libc::seccomp_notif = std::mem::zeroed();
            match checked(libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call)) {
                Ok(_) => told.call_once(tell),
                // The caller was interrupted, or has died.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => continue,
                Err(_) => {
                    libc::close(listener);
                    return;
                }
            }
            let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
            libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer);
        }
    }
}
