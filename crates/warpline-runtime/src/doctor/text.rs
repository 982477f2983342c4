//! The report as text for people.

use std::fmt;

use super::Report;

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "Warpline {} on {} {}\n\nDriver",
            self.version,
            std::env::consts::OS,
            std::env::consts::ARCH
        )?;
        match &self.driver {
            Some(driver) => {
                let ((major, minor), (ptx_major, ptx_minor)) = (driver.cuda_version, driver.ptx_version);
                let release = driver.release.as_ref().map_or(String::new(), |release| format!("{release}, "));
                writeln!(
                    out,
                    "  {release}for CUDA {major}.{minor} and PTX {ptx_major}.{ptx_minor}\n  {}",
                    driver.path.display()
                )?;
            }
            None => writeln!(out, "  none with a GPU that can be used, so kernels run on the CPU")?,
        }

        writeln!(out, "\nDevices")?;
        for proof in &self.devices {
            write!(out, "  {:<10} {}", proof.device, proof.name)?;
            if let Some(((major, minor), bytes)) = proof.capability.zip(proof.memory_bytes) {
                write!(out, ", sm_{major}{minor}, {:.1} GiB", bytes as f64 / f64::from(1 << 30))?;
            }
            match proof.result {
                Ok(time) => writeln!(out, ": compiled and ran a kernel in {} ms", time.as_millis().max(1))?,
                Err(_) => writeln!(out, ": FAILED, see below")?,
            }
        }

        writeln!(out, "\nLibraries (all optional)")?;
        for library in &self.libraries {
            write!(out, "  {:<10} ", library.name)?;
            match &library.path {
                Ok(path) => {
                    let cuda = library.cuda_major.map_or(String::new(), |major| format!("CUDA {major}"));
                    writeln!(
                        out,
                        "{:<9} {cuda:<8} {}",
                        library.version.as_deref().unwrap_or("unknown"),
                        path.display()
                    )?;
                }
                Err(_) if library.is_absent() => writeln!(out, "not found")?,
                Err(_) => writeln!(out, "UNUSABLE, see below")?,
            }
        }

        if !self.environment.is_empty() {
            writeln!(out, "\nEnvironment")?;
            self.environment.iter().try_for_each(|(name, value)| writeln!(out, "  {name}={value}"))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(out, "\nnote: {note}"))?;
        self.problems.iter().try_for_each(|problem| writeln!(out, "\nproblem: {problem}"))?;
        match self.problems.len() {
            0 => write!(out, "\nNo problems."),
            1 => write!(out, "\n1 problem."),
            count => write!(out, "\n{count} problems."),
        }
    }
}
