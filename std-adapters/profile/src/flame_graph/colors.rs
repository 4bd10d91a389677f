//! Each category's colour.

use super::svg::Color;
use crate::{category::Category, short_name::ShortName};

/// By how much a colour is lighter at most, so that neighbours differ.
const SHADES: u32 = 40;

impl Category {
    pub fn legend(self) -> (Color, &'static str) {
        match self {
            Self::Program => (Color(245, 160, 70), "the program"),
            Self::Library => (Color(130, 175, 215), "libraries"),
            Self::Native => (Color(225, 190, 95), "native code"),
            Self::Python => (Color(115, 195, 115), "Python"),
            Self::Generated => (Color(185, 150, 215), "generated code"),
            Self::Blocked => (Color(135, 145, 165), "blocked"),
            Self::Runnable => (Color(235, 100, 100), "waiting for a core"),
        }
    }

    /// A function has the same shade in every graph.
    pub fn color(self, label: &ShortName) -> Color {
        let hash = label
            .own
            .bytes()
            .fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        let (Color(red, green, blue), _) = self.legend();
        let [red, green, blue] =
            [red, green, blue].map(|it| it.saturating_add((hash % SHADES) as u8));
        Color(red, green, blue)
    }
}
