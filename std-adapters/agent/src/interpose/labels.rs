//! The function through which a program puts its threads' labels where our handler finds them.

use sigring_probe::labels::LabelTable;

#[unsafe(no_mangle)]
extern "C" fn sigring_label_table_v1() -> &'static LabelTable {
    LabelTable::current()
}
