//! From the gains of single experiments to an estimate that can be trusted.

/// Repeating an experiment shrinks its noise, and not the method's bias. So an interval is never
/// narrower than these percentage points plus this share of the gain.
const MIN_MARGIN_POINTS: f64 = 1.5;
const MIN_MARGIN_SHARE: f64 = 0.06;
/// Student's t for 95%, from one degree of freedom.
const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];

/// In percent.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub gain: f64,
    /// Half the width of the 95% interval.
    pub margin: f64,
}

/// The mean, winsorized by a tenth on each side, so that one window which the machine
/// disturbed moves it little. `None` without gains.
pub fn estimate(mut gains: Vec<f64>) -> Option<Estimate> {
    gains.retain(|gain| gain.is_finite());
    gains.sort_by(f64::total_cmp);
    let (count, outer) = (gains.len(), (gains.len() + 3) / 10);
    let (low, high) = (*gains.get(outer)?, gains[count - 1 - outer]);
    let values = gains.iter().map(|gain| gain.clamp(low, high));
    let gain = values.clone().sum::<f64>() / count as f64;
    let Some(freedom @ 1..) = (count - 2 * outer).checked_sub(1) else {
        return Some(Estimate { gain, margin: 100.0 });
    };
    let squares: f64 = values.map(|value| (value - gain).powi(2)).sum();
    let error = (squares / (freedom * (freedom + 1)) as f64).sqrt();
    let t = T.get(freedom - 1).copied().unwrap_or(1.96 + 2.7 / freedom as f64);
    Some(Estimate {
        gain,
        margin: (t * error).hypot(MIN_MARGIN_POINTS + MIN_MARGIN_SHARE * gain.abs()).min(100.0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_samples_give_known_intervals() {
        let Estimate { gain, margin } = estimate(vec![-4.0, 0.0, 4.0]).unwrap();
        assert!(gain == 0.0 && (margin - 10.04).abs() < 0.01, "{margin}");
        assert_eq!(estimate(vec![7.0]).unwrap().margin, 100.0);
        assert!(estimate(vec![f64::NAN]).is_none());
    }

    #[test]
    fn one_disturbed_window_moves_nothing() {
        let Estimate { gain, margin } = estimate([vec![25.0; 9], vec![-300.0]].concat()).unwrap();
        assert_eq!((gain, margin), (25.0, 3.0));
    }
}
