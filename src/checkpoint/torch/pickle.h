#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

namespace lockstep {

// What a pickle describes, as data. A call is recorded, and nothing is ever looked up or called.
struct PickleNode {
  enum class Kind {
    kNone,
    kInteger,     // `integer`; booleans too.
    kText,        // `text`
    kTuple,       // `items`
    kDict,        // `items` are keys and values in turn. An OrderedDict is one too.
    kGlobal,      // `text` is the entry of the whitelist.
    kCall,        // `text` is the global, and the one item is the tuple of arguments.
    kPersistent,  // The one item is the id of an object outside the pickle.
  };

  // These throw Error if the node is of another kind, or too short.
  const PickleNode& As(Kind expected) const;
  const PickleNode& Item(std::size_t index) const;

  Kind kind = Kind::kNone;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<const PickleNode*> items;  // May be shared, and may form cycles.
};

// Understands the opcodes that torch.save writes for a state dict. It does not recurse, and bounds
// the number of opcodes, and with it the stack, the memo and the nodes.
class Pickle {
 public:
  // Borrows `bytes`, and the texts of `globals`, which look like "torch.FloatStorage". Throws an
  // Error that holds half a sentence if it meets any other global or opcode, or damage.
  Pickle(std::string_view bytes, std::span<const std::string_view> globals);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleNode& root() const { return *root_; }

 private:
  std::deque<PickleNode> nodes_;
  const PickleNode* root_ = nullptr;
};

}  // namespace lockstep
