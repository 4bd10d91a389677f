//! Derived metrics: their definitions, their values, and the passes that they need.

mod blocks;
mod carried;
mod definitions;
mod evaluate;
mod expression;
mod graph;
mod metrics;
mod packing;
mod plan;

pub(super) use carried::notes;
pub use definitions::Definitions;
pub use metrics::{KernelMetrics, MetricValue, Metrics, metrics};
pub use plan::{Plan, plan};
