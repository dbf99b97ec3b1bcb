//! Letting go of memory that an idle daemon does not need.

/// Returns freed heap to the system, and unmaps the program's code. Most of that ran once, at the start. Its pages
/// stay in the system's cache while there is room, and come back when they are next used.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn shrink() {
    // SAFETY: it only releases memory that is already free.
    unsafe { libc::malloc_trim(0) };
    let here = shrink as fn() as usize;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    if let Some(code) = maps.lines().filter_map(code_from_a_file).find(|code| code.contains(&here)) {
        // SAFETY: the range is a file's and was never writable, so it reads the same afterwards.
        unsafe { libc::madvise(code.start as *mut libc::c_void, code.len(), libc::MADV_DONTNEED) };
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn code_from_a_file(mapping: &str) -> Option<std::ops::Range<usize>> {
    let [range, "r-xp", _, _, _, path, ..] = mapping.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let (start, end) = range.split_once('-').filter(|_| path.starts_with('/'))?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn shrink() {}
