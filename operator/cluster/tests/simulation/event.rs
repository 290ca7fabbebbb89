//! The events of the simulation, and their relative frequencies.

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    OperatorReads,
    OperatorWrites,
    OperatorReconciles,
    OperatorCrashes,
    PluginPlans,
    PluginWrites,
    Kubernetes,
    ClockForward,
    ClockToDeadline,
    ClockBack,
    ApplyManifest,
    DeleteResource,
    DeleteClaim,
    DeleteNamespace,
    CreateNamespace,
    ToggleDefinition,
    StripFinalizer,
    TogglePause,
    Restore,
    ForeignService,
    Forge,
}

const WEIGHTS: [(Event, usize); 21] = [
    (Event::OperatorReads, 8),
    (Event::OperatorWrites, 14),
    (Event::OperatorReconciles, 12),
    (Event::OperatorCrashes, 2),
    (Event::PluginPlans, 8),
    (Event::PluginWrites, 10),
    (Event::Kubernetes, 14),
    (Event::ClockForward, 4),
    (Event::ClockToDeadline, 6),
    (Event::ClockBack, 1),
    (Event::ApplyManifest, 4),
    (Event::DeleteResource, 7),
    (Event::DeleteClaim, 2),
    (Event::DeleteNamespace, 2),
    (Event::CreateNamespace, 3),
    (Event::ToggleDefinition, 1),
    (Event::StripFinalizer, 1),
    (Event::TogglePause, 1),
    (Event::Restore, 1),
    (Event::ForeignService, 1),
    (Event::Forge, 3),
];

impl Event {
    pub fn draw(random: &mut Rng) -> Self {
        let mut tickets = WEIGHTS.iter().flat_map(|(event, weight)| std::iter::repeat_n(*event, *weight));
        tickets.nth(random.usize(..WEIGHTS.iter().map(|(_, weight)| weight).sum::<usize>())).unwrap()
    }
}
