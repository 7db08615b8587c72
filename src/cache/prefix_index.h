#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "cache/cache_layout.h"
#include "cache/prompt.h"
#include "cache/slots.h"

namespace lockstep {

// A tree of token prefixes, a block of tokens to an edge, that says what is cached for each. Edges
// compare token ids, and the digest of each media item that begins in the block, so a collision in
// the hash table cannot cause a hit. Each cache namespace has a root of its own. Engine thread
// only.
//
// A node lives while it has content, a child or a pin.
class PrefixIndex {
 public:
  class Node {
   public:
    Node* parent() const { return key_->first; }
    BlockId block(int group) const { return blocks_[group]; }      // Of its edge, or kNoBlock.
    std::optional<StateId> snapshot() const { return snapshot_; }  // The state after its edge.

    // The snapshot is only the latest of a growing reply, and the next one may replace it.
    bool provisional = false;

   private:
    friend class PrefixIndex;
    const std::pair<Node*, std::string>* key_ = nullptr;
    std::vector<BlockId> blocks_;
    std::optional<StateId> snapshot_;
    int references_ = 0;
  };

  explicit PrefixIndex(const CacheLayout& layout);

  // The nodes of as many leading blocks of `tokens` as are in the tree.
  std::vector<Node*> Path(std::string_view root, std::span<const TokenId> tokens,
                          std::span<const MediaItem> media);

  // Pins and returns the empty prefix of the namespace `root`.
  Node* PinRoot(std::string_view root);
  // Moves a pin from `node` to its child along the `index`th block of `tokens`, which it adds if
  // need be.
  Node* Advance(Node* node, int index, std::span<const TokenId> tokens,
                std::span<const MediaItem> media);
  static void Pin(Node* node) { ++node->references_; }
  void Unpin(Node* node);

  // The node must lack such content, and the slot must not be in the tree.
  void Insert(Node* node, int group, BlockId block);
  void Insert(Node* node, StateId snapshot);
  // The slot must be in the tree.
  void Erase(BlockId block);
  void Erase(StateId snapshot);
  bool Contains(BlockId block) const { return block_owners_[ToIndex(block)] != nullptr; }
  bool Contains(StateId snapshot) const { return state_owners_[ToIndex(snapshot)] != nullptr; }

  // Checks every node's count of references, given all pins.
  void Audit(std::span<const Node* const> pins) const;

 private:
  using Key = std::pair<Node*, std::string>;  // The parent and the edge; for a root, its name.
  struct KeyHash {
    std::size_t operator()(const Key& key) const;
  };

  std::string Edge(int index, std::span<const TokenId> tokens,
                   std::span<const MediaItem> media) const;
  Node* Find(Node* parent, std::string edge);
  Node* FindOrAdd(Node* parent, std::string edge);

  int block_size_;
  int groups_;
  std::unordered_map<Key, Node, KeyHash> nodes_;
  std::vector<Node*> block_owners_;
  std::vector<Node*> state_owners_;
};

}  // namespace lockstep
