use sigring_core::delay::{DelayAccount, Experiment, LocalDelay};

pub fn link() {
    link! {
        | | DelayAccount::new();
        |experiment: Experiment, nanos: u64| experiment.saving(nanos);
        |account: &DelayAccount, experiment: Option<Experiment>| account.begin(experiment);
        |account: &DelayAccount| (account.experiment(), account.total(), account.join());
        |local: LocalDelay| local.nanos();
        |account: &DelayAccount, local: &mut LocalDelay| account.owed(local);
        |account: &DelayAccount, local: &mut LocalDelay, nanos: u64| account.earn(local, nanos);
        |account: &DelayAccount, local: &mut LocalDelay, nanos: u64| account.forgive(local, nanos);
    }
}
