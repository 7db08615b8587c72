#include "models/claims.h"

#include <algorithm>
#include <iterator>
#include <optional>

namespace lockstep {
namespace {

template <typename Claim>
std::vector<Claim*> ClaimsOf(std::span<Layer> layers, std::optional<Claim> Mixer::* kind) {
  std::vector<Claim*> claims;
  for (const Layer& layer : layers) {
    Mixer* const mixer = layer.mixer.part.get();
    if (mixer != nullptr && mixer->*kind) claims.push_back(&*(mixer->*kind));
  }
  return claims;
}

// Sorts the KV claims into sets whose members are all `alike`, in order of first appearance.
template <typename Alike>
std::vector<std::vector<KvClaim*>> SortKvClaims(std::span<Layer> layers, const Alike& alike) {
  std::vector<std::vector<KvClaim*>> sets;
  for (KvClaim* claim : ClaimsOf(layers, &Mixer::kv)) {
    const auto own =
        std::ranges::find_if(sets, [&](const auto& set) { return alike(*set[0], *claim); });
    (own == sets.end() ? sets.emplace_back() : *own).push_back(claim);
  }
  return sets;
}

// These two ignore how heads are divided, since all ranks must form the same groups.
bool HaveOneShape(const KvClaim& a, const KvClaim& b) {
  return a.all_kv_heads == b.all_kv_heads && a.shape.head_dim == b.shape.head_dim &&
         a.shape.latent == b.shape.latent;
}

int KeyWidth(const KvClaim& claim) { return claim.all_kv_heads * claim.shape.head_dim; }

using KvSets = std::vector<std::vector<KvClaim*>>;

int GroupSize(int room, const KvClaim& claim) { return std::max(room / KeyWidth(claim), 1); }

// Whether blocks with `room` for keys take at most a tenth more than the layers need, both for a
// context within every window and for each token beyond them.
bool WastesLittle(const KvSets& sets, int room) {
  for (const auto& set : sets) room = std::max(room, KeyWidth(*set[0]));
  for (const bool within_windows : {true, false}) {
    std::int64_t needed = 0;
    std::int64_t taken = 0;
    for (const auto& set : sets) {
      if (set[0]->window && !within_windows) continue;
      needed += std::int64_t{Count(set)} * KeyWidth(*set[0]);
      taken += std::int64_t{CeilDiv(Count(set), GroupSize(room, *set[0]))} * room;
    }
    if (10 * taken > 11 * needed) return false;
  }
  return true;
}

// Returns the room that holds the whole first set, so that a token beyond the windows wastes
// nothing, unless a part of that wastes little where the whole does not.
int ChooseRoom(const KvSets& sets) {
  constexpr int kMostParts = 4;  // Each further group costs a block table.
  const auto room = [&](int parts) {
    return CeilDiv(Count(sets[0]), parts) * KeyWidth(*sets[0][0]);
  };
  for (int parts = 1; parts <= kMostParts; ++parts) {
    if (WastesLittle(sets, room(parts))) return room(parts);
  }
  return room(1);
}

void JoinLastGroup(KvClaim& claim, std::vector<KvShape>& groups) {
  claim.group = Count(groups) - 1;
  claim.layer = groups.back().layers++;
  if (claim.shape.index.dim == 0) return;
  IndexShape& index = groups.back().index;
  claim.index_layer = index.layers;
  index = {index.layers + 1, claim.shape.index.dim, claim.shape.index.pool};
}

}  // namespace

RopeTable::RopeTable(std::span<Layer> layers) {
  std::vector<const RopeClaim*> firsts;
  std::vector<RopeClaim*> claims = ClaimsOf(layers, &Mixer::rope);
  std::ranges::copy(ClaimsOf(layers, &Mixer::query_rope), std::back_inserter(claims));
  for (RopeClaim* claim : claims) {
    const auto same = std::ranges::find(firsts, claim->spec, &RopeClaim::spec);
    claim->first_column = same == firsts.end() ? columns_ : (*same)->first_column;
    if (same != firsts.end()) continue;
    firsts.push_back(claim);
    specs_.push_back(claim->spec);
    columns_ += claim->spec.angles();
  }
}

Matrix RopeTable::Angles(Ops& ops, std::span<const int> positions, Scratch& scratch) const {
  const Matrix angles = scratch.Take(Count(positions), columns_);
  int first = 0;
  for (const RopeSpec& spec : specs_) {
    ops.RopeAngles(spec, positions, angles.Cols(first, spec.angles()));
    first += spec.angles();
  }
  return angles;
}

// A block serves any group, so groups should be equally large: every set of like layers is cut into
// groups that fill no more than one room. Layers with full attention come first. If there are none,
// the first group keeps what its layers no longer read.
CacheGroups AssignCacheGroups(std::span<Layer> layers) {
  auto sets = SortKvClaims(layers, [](const KvClaim& a, const KvClaim& b) {
    return a.window == b.window && HaveOneShape(a, b);
  });
  CHECK(!sets.empty(), "no layer has attention");
  std::ranges::stable_partition(sets, [](const auto& set) { return !set[0]->window; });
  const int room = ChooseRoom(sets);

  CacheGroups groups;
  for (const std::vector<KvClaim*>& set : sets) {
    const int group_size = GroupSize(room, *set[0]);
    for (int i = 0; i < Count(set); ++i) {
      if (i % group_size == 0) {
        groups.shapes.push_back(set[i]->shape);
        groups.windows.push_back(set[i]->window.value_or(0));
      }
      JoinLastGroup(*set[i], groups.shapes);
    }
  }
  groups.windows.front() = 0;
  return groups;
}

std::vector<KvShape> AssignDrafterGroups(std::span<Layer> layers, int first_position) {
  std::vector<KvShape> groups;
  for (const std::vector<KvClaim*>& set : SortKvClaims(layers, HaveOneShape)) {
    groups.push_back(set[0]->shape);
    for (KvClaim* claim : set) {
      JoinLastGroup(*claim, groups);
      claim->first_position = first_position;
    }
  }
  return groups;
}

std::vector<KvShape> WithBlockSize(std::vector<KvShape> shapes, int block_size) {
  for (KvShape& shape : shapes) shape.block_size = block_size;
  return shapes;
}

StateSize AssignStates(std::span<Layer> layers) {
  StateSize size;
  std::vector<StateClaim*> claims = ClaimsOf(layers, &Mixer::state);
  for (const Layer& layer : layers) {
    if (layer.before && layer.before->state) claims.push_back(&*layer.before->state);
  }
  for (const StateClaim* claim : claims)
    size.log_floats = std::max(size.log_floats, claim->replay_floats);
  for (StateClaim* claim : claims) {
    claim->first_state_float = size.slot_floats;
    claim->first_log_column = size.log_floats;
    size.slot_floats += Scratch::Width(claim->state_floats);
    size.log_floats += claim->input_floats;
  }
  return size;
}

}  // namespace lockstep
