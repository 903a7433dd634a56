//! Dividing one resource among the children of a pool: reservations first, and the rest by weighted max-min fairness.

/// One child's part in the division of one resource.
pub(super) struct Claimant {
    pub(super) id: usize,
    /// What it gets first.
    pub(super) floor: u64,
    /// What it wants beyond that.
    pub(super) rest: u64,
    pub(super) weight: u64,
    /// What it counts as having been given already.
    pub(super) debt: f64,
}

pub(super) fn part(amount: u64, of: u64, whole: u128) -> u64 {
    match amount.checked_mul(of).zip(u64::try_from(whole).ok()) {
        // Dividing in 64 bits is several times quicker.
        Some((product, whole)) => product / whole,
        None => (u128::from(amount) * u128::from(of) / whole) as u64,
    }
}

/// Gives each its floor and a share of the rest, and leaves the outcome in `floor`.
pub(super) fn divide(amount: u64, claimants: &mut [Claimant]) {
    let floors: u128 = claimants.iter().map(|claimant| u128::from(claimant.floor)).sum();
    let Some(mut left) = u128::from(amount).checked_sub(floors).map(|left| left as u64) else {
        // Hosts were lost, so that not even the reservations can be met.
        return claimants.iter_mut().for_each(|claimant| claimant.floor = part(amount, claimant.floor, floors));
    };

    if claimants.iter().any(|claimant| claimant.debt > 0.0) {
        left = repay_debts(left, claimants);
    }
    // Those that are sated soonest come first, and those with no share last.
    let thirst =
        |claimant: &Claimant| (claimant.weight == 0, (claimant.rest as f64 / claimant.weight.max(1) as f64).to_bits());
    claimants.sort_by_cached_key(thirst);
    let (weighted, unweighted) = claimants.split_at_mut(claimants.partition_point(|claimant| claimant.weight > 0));
    for group in [weighted, unweighted] {
        let mut weights: u128 = group.iter().map(|claimant| u128::from(claimant.weight.max(1))).sum();
        for claimant in group {
            let given = claimant.rest.min(part(left, claimant.weight.max(1), weights));
            claimant.floor += given;
            (left, weights) = (left - given, weights - u128::from(claimant.weight.max(1)));
        }
    }
}

/// Divides `amount` among those that have a share, so that what each is given and its debt together are in the ratio of
/// their weights, as far as they can be. Gives what is left when they are all sated.
fn repay_debts(amount: u64, claimants: &mut [Claimant]) -> u64 {
    // As a level rises, each claimant starts to be given to once it passes its debt, and stops when it is sated.
    let mut turns = Vec::with_capacity(2 * claimants.len());
    for claimant in claimants.iter().filter(|claimant| claimant.weight > 0) {
        let weight = claimant.weight as f64;
        turns.extend([(claimant.debt / weight, weight), ((claimant.debt + claimant.rest as f64) / weight, -weight)]);
    }
    turns.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
    let (mut level, mut weights, mut given) = (0.0, 0.0, 0.0);
    for (next, change) in turns {
        if weights > 0.0 && given + (next - level) * weights >= amount as f64 {
            level += (amount as f64 - given) / weights;
            break;
        }
        given += (next - level) * weights;
        (level, weights) = (next, weights + change);
    }
    let mut left = amount;
    let mut give = |claimant: &mut Claimant, most: u64| {
        let given = most.min(claimant.rest).min(left);
        (claimant.floor, claimant.rest, left) = (claimant.floor + given, claimant.rest - given, left - given);
    };
    let due = |claimant: &Claimant| level * claimant.weight as f64 - claimant.debt;
    for claimant in claimants.iter_mut().filter(|claimant| claimant.weight > 0) {
        give(claimant, due(claimant) as u64);
    }
    // Rounding down leaves crumbs, without which a pool that is due a whole device would be short of one.
    for claimant in claimants.iter_mut().filter(|claimant| claimant.weight > 0 && due(claimant) > 0.0) {
        give(claimant, u64::MAX);
    }
    left
}
