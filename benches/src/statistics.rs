//! Order statistics.

/// The values below which these shares of `values` lie.
pub fn quantiles<const N: usize>(values: &[f64], shares: [f64; N]) -> [f64; N] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    shares.map(|share| sorted[((sorted.len() as f64 * share) as usize).min(sorted.len() - 1)])
}

/// The middle value.
pub fn median(values: &[f64]) -> f64 {
    quantiles(values, [0.5])[0]
}
