//! The projected speed-up on more threads, as a table.

use std::io::{self, Write};

use super::text::{duration, write_table};
use warpclock_engine::Projection;

pub(super) fn write_text(out: &mut dyn Write, projection: &Projection) -> io::Result<()> {
    writeln!(
        out,
        "\nProjected speed-up, not measured, over {} on one thread ({} of it serial), by the time that \
         threads take to synchronise. In brackets, with this host's noise.\n",
        duration(projection.one_thread_seconds),
        duration(projection.serial_seconds)
    )?;
    let rows = projection.points.chunk_by(|a, b| a.threads == b.threads);
    let costs = rows.clone().take(1).flatten().map(|point| format!("{} µs", point.synchronisation_us));
    let titles: Vec<_> = ["threads".into()].into_iter().chain(costs).collect();
    let rows = rows.map(|points| {
        let speedups =
            points.iter().map(|point| format!("{:.2} ({:.2})", point.speedup, point.noisy_speedup));
        [points[0].threads.to_string()].into_iter().chain(speedups).collect()
    });
    write_table(out, &titles, rows)
}
