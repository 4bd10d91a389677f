// A library whose one function is called NAME.
#include "burn.h"

NAMED void NAME(double ms) { burn(ms); }
void run(double ms) { NAME(ms); __asm__ volatile(""); }
