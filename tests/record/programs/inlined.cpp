#include "burn.h"

namespace shop {
template <typename T> struct Cart {
    __attribute__((always_inline)) void weigh(T) { burn(150); }
    NAMED void total(T item) { weigh(item); }
};
}

int main() { shop::Cart<int>().total(1); }
