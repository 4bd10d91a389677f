// Calls a function with each of its pointers spoiled in turn, and then as given.
#include <tuple>
#include <type_traits>
#include <utility>

#include "check.h"

#define PROBE(function, ...) probe(#function, __LINE__, function, __VA_ARGS__)

// A pointer that may be null.
template <class T> struct Optional {
    T pointer;
    operator T() const { return pointer; }
};
template <class T> Optional(T) -> Optional<T>;

// An open object, whose copy and whose zeroes must be refused.
template <class T> struct Open {
    T *object;
    operator T *() const { return object; }
};
template <class T> Open(T *) -> Open<T>;

template <class T> constexpr bool is_optional = false;
template <class T> constexpr bool is_optional<Optional<T>> = true;
template <class T> constexpr bool is_open = false;
template <class T> constexpr bool is_open<Open<T>> = true;

template <size_t place, class Given, class Function, class Arguments>
void spoil(const char *name, int line, Function function, Arguments arguments) {
    auto &argument = std::get<place>(arguments);
    using Pointer = std::remove_reference_t<decltype(argument)>;
    if constexpr (std::is_pointer_v<Pointer>) {
        using Target = std::remove_const_t<std::remove_pointer_t<Pointer>>;
        const Pointer good = argument;
        auto refuses = [&](Pointer bad, sigring_status expected) {
            argument = bad;
            gives(expected, std::apply(function, arguments), "arguments.cpp", line, name);
        };
        if constexpr (!is_optional<Given>) refuses(nullptr, SIGRING_ERROR_NULL);
        if constexpr (std::is_object_v<Target>) {
            if (alignof(Target) > 1)
                refuses(Pointer(uintptr_t(good) + alignof(Target) / 2), SIGRING_ERROR_MISALIGNED);
        }
        if constexpr (is_open<Given>) {
            Target copy = *good, zeroes = {};
            refuses(&copy, SIGRING_ERROR_CLOSED);
            refuses(&zeroes, SIGRING_ERROR_CLOSED);
        }
    }
}

template <class... Given, class Function, class Arguments, size_t... places>
void spoil_each(const char *name, int line, Function function, Arguments arguments,
                std::index_sequence<places...>) {
    (spoil<places, Given>(name, line, function, arguments), ...);
}

// The last call succeeds only if the refused ones left the objects usable.
template <class... Parameters, class... Given>
void probe(const char *name, int line, sigring_status (*function)(Parameters...) noexcept,
           Given... given) {
    std::tuple<Parameters...> arguments(static_cast<Parameters>(given)...);
    spoil_each<Given...>(name, line, function, arguments, std::index_sequence_for<Given...>());
    gives(SIGRING_OK, std::apply(function, arguments), "arguments.cpp", line, name);
    puts(name);
}
