//! Asking managers what is in their slots.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::plan::Answers;
use crate::hardware::Hardware;
use crate::inventory::{Cluster, Manager};

/// Asks each of these managers once.
pub async fn ask_managers(
    hardware: &Hardware,
    cluster: &Cluster,
    managers: Vec<&Manager>,
) -> Answers {
    let distinct = BTreeMap::from_iter(managers.into_iter().map(|one| (super::plan::id(one), one)));
    let mut questions = Vec::new();
    for (id, manager) in distinct {
        questions.push(async move {
            let slots = async { hardware.driver(&cluster.site, manager)?.survey().await };
            (id, slots.await.map_err(|error| format!("{error:#}")))
        });
    }
    Answers::from_iter(join_all(questions).await)
}
