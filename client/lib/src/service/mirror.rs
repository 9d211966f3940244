//! Runs `ckptctl mirror push` every 15 minutes. The daemon cannot, since it opens no network connection.

use std::path::PathBuf;

use ckpt_api::{Dirs, IoContext, Result};

use super::{ServiceManager, environment, files, launchd_domain, printable, write_service_file};

const UNIT: &str = "ckpt-mirror.service";
const TIMER: &str = "ckpt-mirror.timer";
const LABEL: &str = "dev.ckpt.mirror";

impl ServiceManager {
    /// Writes the files of a timer that pushes with the running program, and starts it.
    pub fn schedule_mirror_push(self, dirs: &Dirs) -> Result<()> {
        let program = printable(std::env::current_exe().cannot("find", "ckptctl")?)?;
        let env = environment(dirs)?;
        let file = self.mirror_file()?;
        match self {
            Self::Systemd => {
                let unit = files::unit(files::MIRROR_UNIT, &program, &env);
                write_service_file(&file.with_file_name(UNIT), &unit)?;
                write_service_file(&file, files::MIRROR_TIMER)?;
                self.run(&["daemon-reload"])?;
                self.run(&["enable", "--now", TIMER])
            }
            Self::Launchd => {
                write_service_file(&file, &files::plist(files::MIRROR_PLIST, &program, &env))?;
                self.run(&["print", &launchd_domain()])?;
                self.stop_mirror_timer();
                self.bootstrap(&file)
            }
        }
    }

    /// Does nothing if no push is scheduled.
    pub fn unschedule_mirror_push(self) -> Result<()> {
        let file = self.mirror_file()?;
        if file.exists() {
            self.stop_mirror_timer();
        }
        let mut files = [file.with_file_name(UNIT), file].into_iter().filter(|file| file.exists());
        files.try_for_each(|file| std::fs::remove_file(&file).cannot("remove", &file))
    }

    pub fn is_mirror_push_scheduled(self) -> bool {
        self.mirror_file().is_ok_and(|file| file.exists())
    }

    /// It fails if the timer is not running, which does no harm.
    fn stop_mirror_timer(self) {
        let _ = match self {
            Self::Systemd => self.run(&["disable", "--now", TIMER]),
            Self::Launchd => self.run(&["bootout", &format!("{}/{LABEL}", launchd_domain())]),
        };
    }

    fn mirror_file(self) -> Result<PathBuf> {
        Ok(self.file()?.with_file_name(match self {
            Self::Systemd => TIMER.into(),
            Self::Launchd => format!("{LABEL}.plist"),
        }))
    }
}
