#include "cache/prefix_index.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include <xxhash.h>

#include "base/check.h"

namespace lockstep {
namespace {

template <typename Element>
std::string_view AsBytes(std::span<const Element> elements) {
  static_assert(std::has_unique_object_representations_v<Element>);
  return {reinterpret_cast<const char*>(elements.data()), elements.size_bytes()};
}

}  // namespace

std::size_t PrefixIndex::KeyHash::operator()(const Key& key) const {
  return XXH3_64bits_withSeed(key.second.data(), key.second.size(),
                              reinterpret_cast<std::uintptr_t>(key.first));
}

PrefixIndex::PrefixIndex(const CacheLayout& layout)
    : block_size_(layout.block_size),
      groups_(layout.groups()),
      block_owners_(layout.blocks),
      state_owners_(layout.state_slots) {
  nodes_.reserve(layout.blocks / groups_);  // Rehashing a large table would stall a step.
}

std::vector<PrefixIndex::Node*> PrefixIndex::Path(std::string_view root,
                                                  std::span<const TokenId> tokens,
                                                  std::span<const MediaItem> media) {
  std::vector<Node*> path;
  Node* node = Find(nullptr, std::string(root));
  for (int index = 0; node != nullptr && index < Count(tokens) / block_size_; ++index) {
    node = Find(node, Edge(index, tokens, media));
    if (node != nullptr) path.push_back(node);
  }
  return path;
}

PrefixIndex::Node* PrefixIndex::PinRoot(std::string_view root) {
  Node* node = FindOrAdd(nullptr, std::string(root));
  Pin(node);
  return node;
}

PrefixIndex::Node* PrefixIndex::Advance(Node* node, int index, std::span<const TokenId> tokens,
                                        std::span<const MediaItem> media) {
  Node* child = FindOrAdd(node, Edge(index, tokens, media));
  Pin(child);
  Unpin(node);
  return child;
}

void PrefixIndex::Unpin(Node* node) {
  while (node != nullptr && --node->references_ == 0) {
    Node* parent = node->parent();
    nodes_.erase(nodes_.find(*node->key_));
    node = parent;
  }
}

void PrefixIndex::Insert(Node* node, int group, BlockId block) {
  CHECK(node->block(group) == kNoBlock && !Contains(block), "block {} was cached twice",
        ToIndex(block));
  node->blocks_[group] = block;
  block_owners_[ToIndex(block)] = node;
  Pin(node);
}

void PrefixIndex::Insert(Node* node, StateId snapshot) {
  CHECK(!node->snapshot_ && !Contains(snapshot), "state {} was cached twice", ToIndex(snapshot));
  node->snapshot_ = snapshot;
  state_owners_[ToIndex(snapshot)] = node;
  Pin(node);
}

void PrefixIndex::Erase(BlockId block) {
  Node* node = std::exchange(block_owners_[ToIndex(block)], nullptr);
  std::ranges::replace(node->blocks_, block, kNoBlock);
  Unpin(node);
}

void PrefixIndex::Erase(StateId snapshot) {
  Node* node = std::exchange(state_owners_[ToIndex(snapshot)], nullptr);
  node->snapshot_.reset();
  Unpin(node);
}

void PrefixIndex::Audit(std::span<const Node* const> pins) const {
  std::unordered_map<const Node*, int> references;
  for (const Node* node : pins) ++references[node];
  for (const Node* node : block_owners_) ++references[node];
  for (const Node* node : state_owners_) ++references[node];
  for (const auto& [key, node] : nodes_) ++references[key.first];
  for (const auto& [key, node] : nodes_) {
    CHECK(node.references_ > 0 && node.references_ == references[&node],
          "a prefix counts {} references but has {}", node.references_, references[&node]);
  }
}

// An item that began in an earlier block is on the path to this edge already.
std::string PrefixIndex::Edge(int index, std::span<const TokenId> tokens,
                              std::span<const MediaItem> media) const {
  const int first = index * block_size_;
  const std::span beginning(
      std::ranges::lower_bound(media, first, {}, &MediaItem::first),
      std::ranges::lower_bound(media, first + block_size_, {}, &MediaItem::first));
  std::string edge(AsBytes(tokens.subspan(first, block_size_)));
  edge += AsBytes(beginning);
  return edge;
}

PrefixIndex::Node* PrefixIndex::Find(Node* parent, std::string edge) {
  const auto found = nodes_.find(Key(parent, std::move(edge)));
  return found == nodes_.end() ? nullptr : &found->second;
}

PrefixIndex::Node* PrefixIndex::FindOrAdd(Node* parent, std::string edge) {
  const auto [entry, added] = nodes_.try_emplace(Key(parent, std::move(edge)));
  if (added) {
    entry->second.key_ = &entry->first;
    entry->second.blocks_.assign(groups_, kNoBlock);
    if (parent != nullptr) Pin(parent);
  }
  return &entry->second;
}

}  // namespace lockstep
