//! How much memory the process may use. Only Linux says.

use std::fs::read_to_string;
use std::path::Path;

/// The least of the host's available memory and the limits of the process's cgroups, in bytes.
pub(super) fn limit() -> Option<u64> {
    limit_under(Path::new("/"))
}

fn limit_under(root: &Path) -> Option<u64> {
    let read = |path: &str| read_to_string(root.join(path)).unwrap_or_default();
    let (host, groups) = (read("proc/meminfo"), read("proc/self/cgroup"));
    let available =
        host.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next());
    let available = available.and_then(|kib| kib.parse::<u64>().ok()).map(|kib| kib << 10);
    let own = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some(("sys/fs/cgroup", group, "memory.max")),
        [_, "memory", group] => Some(("sys/fs/cgroup/memory", group, "memory.limit_in_bytes")),
        _ => None,
    });
    // Slurm and containers set the limit on a group above the process's own.
    let limits = own.flat_map(|(mount, group, file)| {
        let above = Path::new(group.trim_start_matches('/')).ancestors();
        above.filter_map(move |group| {
            read_to_string(root.join(mount).join(group).join(file)).ok()?.trim().parse().ok()
        })
    });
    limits.chain(available).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        let limit_with = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
            limit_under(root.path())
        };
        assert_eq!(limit_with("proc/self/cgroup", "4:memory:/old\n0::/job/step\n"), None);
        assert_eq!(limit_with("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   8 kB\n"), Some(8192));
        assert_eq!(limit_with("sys/fs/cgroup/job/step/memory.max", "max\n"), Some(8192));
        assert_eq!(limit_with("sys/fs/cgroup/job/memory.max", "5000\n"), Some(5000));
        assert_eq!(limit_with("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n"), Some(3000));
    }
}
