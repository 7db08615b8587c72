#pragma once

#include <memory>

// Gloo's tcp/pair.h includes a header of this name, which Debian does not ship. The compiler takes
// this one only if the system has none. It declares just enough to reach a pair's socket, which
// precedes every member of these types, so its place does not depend on them.
namespace gloo {

template <typename T>
class NonOwningPtr;

template <typename T>
class WeakNonOwningPtr {
  std::weak_ptr<T> pointer_;
};

}  // namespace gloo
