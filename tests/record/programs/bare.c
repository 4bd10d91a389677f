// Compiled without unwind data.
#include "burn.h"

NAMED void without_unwind_data(void) { burn(150); }
