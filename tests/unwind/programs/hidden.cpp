// The empty function has the address of the next, which has a personality routine and so another common
// entry. lld lists only the empty one.
extern "C" void other();

void before() { other(), other(); }
void empty() { __builtin_unreachable(); }

int catches() {
    try { other(); } catch (...) { return 1; }
    return 0;
}

void after() { other(), other(); }
