//! The batch system.

use super::values::secret;
use super::{controllers, queues, slurm_settings};
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Batch, BatchKind, BatchPackages};

pub fn resolve(value: &Value, report: &mut Reporter) -> Option<Batch> {
    let kind: BatchKind = value.parsed("type")?;
    let usual = Batch::new(kind, value.parsed("manage").unwrap_or_default());
    let packages = |role| {
        let packages = value.get("packages")?;
        packages.get(role).map(|_| packages.list(role))
    };
    let mut batch = Batch {
        server: value.items("server").first().and_then(Value::parse),
        address: value.items("address").first().and_then(Value::parse),
        port: value.parsed("port").unwrap_or(usual.port),
        config: value.parsed("config").unwrap_or(usual.config),
        reload: value.parsed("reload").unwrap_or(usual.reload),
        prefix: value.list("prefix"),
        munge_key: secret(value, "munge_key").unwrap_or(usual.munge_key),
        settings: value.list("settings"),
        packages: BatchPackages {
            compute: packages("compute"),
            login: packages("login"),
        },
        confine: value.parsed("confine"),
        topology: value.parsed("topology").unwrap_or(false),
        test_launch: value.parsed("test_launch").unwrap_or(true),
        queues: queues::resolve(value, report),
        policy: queues::policy(value, report),
        ..usual
    };
    controllers::check(value, kind, report);
    if kind == BatchKind::Slurm {
        slurm_settings::check(value, &mut batch, report);
    }
    Some(batch)
}
