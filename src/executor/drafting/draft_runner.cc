#include "executor/drafting/draft_runner.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

namespace lockstep {
namespace {

// Logits exist for this many rows at a time.
constexpr int kDraftLogitRows = 64;

// Up to this many unread rows, what the last step committed, go along with a draft's first pass.
constexpr int kTailRows = 16;
constexpr int kPassRows = kDraftLogitRows * (kTailRows + 1);

// One call reads no more of longer backlogs, so that a long prompt never stalls other streams. A
// head needs only keys and values of them, and a model runs every layer.
constexpr int kHeadBudget = 2048;
constexpr int kModelBudget = 256;

// Recurrent states: those kept between calls, and the copies that read drafts.
constexpr int kKeptStates = 16;
constexpr int kSpareStates = 8;

bool IsRecurrent(const NeuralDrafter& drafter) { return !drafter.state.empty(); }

int MaxTokens(const NeuralDrafter& drafter) {
  if (!drafter.block) return SpeculativeConfig::kMaxDraftTokens;
  return std::min(drafter.block->size - drafter.block->first_draft, kDraftLogitRows);
}

// The target's taps and the drafter's passes take turns.
std::int64_t DraftScratchFloats(const NeuralDrafter& drafter, const Model& target,
                                int max_batch_tokens) {
  const std::int64_t row = Scratch::Width(drafter.width);
  const std::int64_t pass = kPassRows * (row + drafter.network->ScratchWidth());
  const std::int64_t logits =
      kDraftLogitRows * DraftSampler::ScratchWidth(drafter.head, target.vocab_size());
  const std::int64_t drafting = 2 * row * kDraftLogitRows + std::max(pass, logits);
  if (!drafter.features) return drafting;
  const int taps = Count(drafter.features->boundaries) * target.stream_width();
  return std::max(drafting, max_batch_tokens * (row + Scratch::Width(taps)));
}

// A token that the drafter cannot propose costs about a third of a step, since drafts commit
// several tokens in one. An output costs the time to read its 4-bit weights.
double LeastShareOfOutput(const NeuralDrafter& drafter, const WeightSizes& target) {
  constexpr double kStepsLostForToken = 1.0 / 3;
  constexpr double kBytesOfWeight = 4.5 / 8;
  if (target.read_per_token == 0) return 0;
  return kBytesOfWeight * drafter.head.weight.inputs() /
         (kStepsLostForToken * static_cast<double>(target.read_per_token));
}

// Moves the jobs that go on to the front, in their order, and returns them.
std::span<DraftJob> KeepGrowing(std::span<DraftJob> jobs) {
  return {jobs.begin(), std::ranges::stable_partition(jobs, &DraftJob::growing).begin()};
}

// Those that want more than `depth` tokens. `jobs` are sorted, the longest first.
std::span<DraftJob> Deeper(std::span<DraftJob> jobs, int depth) {
  return {jobs.begin(),
          std::ranges::find_if(jobs, [&](const DraftJob& job) { return job.count <= depth; })};
}

}  // namespace

DraftRunner::DraftRunner(Ops& ops, NeuralDrafter drafter, const Model& target,
                         const ExecutorInfo& info, const ExecutorOptions& options)
    : ops_(ops),
      drafter_(std::move(drafter)),
      target_width_(target.stream_width()),
      least_share_(LeastShareOfOutput(drafter_, info.weights)),
      sampler_(ops, drafter_.head, target.vocab_size(), options.observe_draft_logits),
      first_spare_state_(drafter_.kv.empty() ? info.cache.state_slots : kKeptStates),
      scratch_floats_(DraftScratchFloats(drafter_, target, options.batch_limits().tokens)),
      scratch_(ops.Allocate(scratch_floats_)) {
  const CacheLayout& cache = info.cache;
  input_.sequences.resize(drafter_.kv.empty() ? cache.groups() : Count(drafter_.kv));
  if (drafter_.anchored) final_states_.emplace(ops, target.hidden());
  if (drafter_.kv.empty()) return;
  cache_.emplace(ops, drafter_, target.shard, cache.block_size, cache.blocks);
  if (!IsRecurrent(drafter_)) return;
  states_.emplace(kKeptStates);
  state_pool_ = std::make_unique<StatePool>(ops, drafter_.state, kKeptStates + kSpareStates);
}

void DraftRunner::AddNeeds(const NeuralDrafter& drafter, const Model& target, int max_batch_tokens,
                           MemoryNeeds& needs) {
  needs.scratch_bytes +=
      DraftScratchFloats(drafter, target, max_batch_tokens) * SizeOf(DType::kFloat32) +
      (kSpareStates + (drafter.kv.empty() ? 0 : kKeptStates)) * drafter.state.BytesPerSlot();
  if (drafter.anchored) needs.scratch_bytes += FinalStates::Bytes(target.hidden());
  if (!drafter.kv.empty())
    needs.drafter_block_bytes = DraftCache::BytesPerBlock(drafter, target.shard, needs.block_size);
}

DrafterInfo DraftRunner::Describe(DraftMethod method, const NeuralDrafter& drafter) {
  return {.method = std::string(NameOf(method)),
          .max_tokens = MaxTokens(drafter),
          .one_pass = drafter.block.has_value(),
          .rates_tokens = true};
}

int DraftRunner::borrowed_states() const { return cache_ ? 0 : kSpareStates; }

Taps DraftRunner::TapsFor(int rows) {
  if (!drafter_.features) return {};
  const std::vector<int>& boundaries = drafter_.features->boundaries;
  return {boundaries, scratch().Take(rows, Count(boundaries) * target_width_)};
}

void DraftRunner::Observe(const ModelInput& input, const Taps& taps) {
  if (!cache_) return;
  cache_->Invalidate(input.sequences.front());
  if (!drafter_.features) return;
  Scratch rest = scratch();
  rest.Take(taps.out.rows, taps.out.cols);
  const Matrix room = rest.Take(taps.out.rows, drafter_.width);
  cache_->StoreFeatures(input.sequences.front(),
                        ComputeFeatures(ops_, *drafter_.features, taps.out, room));
}

void DraftRunner::KeepFinalStates(std::span<const BatchEntry> entries, Matrix states) {
  if (final_states_) final_states_->Record(entries, states);
}

void DraftRunner::Poison(const BlockTail& tail) {
  if (cache_) cache_->Poison(tail);
}

std::vector<std::vector<TokenId>> DraftRunner::Draft(std::span<const DraftEntry> entries,
                                                     const ModelMemory& target) {
  memory_ = cache_ ? ModelMemory{.caches = cache_->kv(), .states = state_pool_.get()} : target;
  std::vector<DraftJob> jobs;
  try {
    jobs = Admit(entries);
    std::ranges::sort(jobs, std::greater(), &DraftJob::count);
    for (std::span rest(jobs); !rest.empty();) {
      const std::span group = rest.first(GroupSize(rest));
      drafter_.block ? DraftAtOnce(group) : DraftInTurn(group);
      rest = rest.subspan(group.size());
    }
  } catch (...) {
    // Rows count as read once they are in a pass, so that no other request adds them to it again.
    if (cache_) cache_->InvalidateAll();
    if (states_) states_->InvalidateAll();
    throw;
  }

  std::vector<std::vector<TokenId>> drafts(entries.size());
  for (DraftJob& job : jobs) {
    job.drafts.resize(job.sound);
    drafts[job.entry - entries.data()] = std::move(job.drafts);
  }
  return drafts;
}

// The entries that get a draft, each with no more than a tail left to read.
std::vector<DraftJob> DraftRunner::Admit(std::span<const DraftEntry> entries) {
  std::vector<DraftJob> jobs;
  for (const DraftEntry& entry : entries) {
    const int anchor = Count(entry.tokens) - 1;
    const int count = std::min({entry.count, MaxTokens(drafter_), drafter_.positions - anchor});
    if (anchor < 1 || count < 1) continue;
    if (final_states_ && !final_states_->Find(entry.request, anchor - 1)) continue;
    jobs.push_back({.entry = &entry,
                    .count = count,
                    .sound = count,
                    .reach = drafter_.head.weight.ReachFor(entry.tokens, least_share_),
                    .rules = *entry.rules});
    if (!cache_ && entry.state) jobs.back().state = ToIndex(*entry.state);
  }
  if (states_) states_->Assign(jobs);

  int budget = drafter_.features ? kHeadBudget : kModelBudget;
  std::vector<DraftJob> ready;
  for (DraftJob& job : jobs) {
    if (IsRecurrent(drafter_) && !job.state) continue;
    if (CatchUp(job, budget)) ready.push_back(std::move(job));
  }
  return ready;
}

bool DraftRunner::CatchUp(DraftJob& job, int& budget) {
  while (true) {
    PositionRange range = Unread(job);
    if (range.end == job.anchor() && range.size() <= kTailRows) return true;
    if (budget == 0) return false;
    range.end = range.begin + std::min({range.size(), budget, kPassRows});
    budget -= range.size();

    BeginPass();
    AddRows(job, range);
    if (job.state) AddState(job, *job.state, /*continues=*/false);
    MarkRead(job, range);
    RunOnFeatures(scratch(), {});
  }
}

// The first run of positions before the anchor that the drafter has to read.
PositionRange DraftRunner::Unread(const DraftJob& job) const {
  if (!cache_) return {job.anchor(), job.anchor()};
  int unknown = 0;
  int& known = job.entry->blocks_read != nullptr ? *job.entry->blocks_read : unknown;
  const PositionRange gap = cache_->FirstGap(job.table(), job.anchor(), known);
  if (!states_) return gap;
  return {states_->Length(job.state.value(), job.Before(gap.begin)), job.anchor()};
}

// How many of the first jobs can share their passes.
int DraftRunner::GroupSize(std::span<const DraftJob> jobs) const {
  int room = IsRecurrent(drafter_) ? kSpareStates : kDraftLogitRows;
  for (int i = 0; i < Count(jobs); ++i) {
    room -= drafter_.block ? jobs[i].count : 1;
    if (room < 0) return i;
  }
  return Count(jobs);
}

void DraftRunner::DraftInTurn(std::span<DraftJob> jobs) {
  Scratch rest = scratch();
  Matrix results = rest.Take(Count(jobs), drafter_.width);
  BeginPass();
  for (int i = 0; i < Count(jobs); ++i) {
    DraftJob& job = jobs[i];
    const PositionRange tail{Unread(job).begin, job.anchor()};
    AddRows(job, {tail.begin, tail.end + 1});
    input_.wanted.push_back(Count(input_.tokens) - 1);
    job.row = i;
    if (job.state) {
      job.spare_state = first_spare_state_ + i;
      AddState(job, job.spare_state, /*continues=*/false);
      job.snapshot = {tail.size(), *job.state};
      if (tail.size() > 0) input_.states.back().snapshots = {&job.snapshot, 1};
    }
    MarkRead(job, tail);
  }
  drafter_.anchored ? RunOnFinalStates(jobs, rest, results) : RunOnFeatures(rest, results);

  for (int depth = 1;; ++depth) {
    sampler_.Extend(sampler_.Score(results, jobs, rest), jobs);
    jobs = KeepGrowing(jobs);
    if (jobs.empty()) return;
    Scratch of_pass = rest;
    const Matrix features = CloseUp(jobs, results, of_pass);
    BeginPass();
    for (int i = 0; i < Count(jobs); ++i) {
      const int position = jobs[i].anchor() + depth;
      AddRows(jobs[i], {position, position + 1});
      input_.wanted.push_back(i);
      jobs[i].row = i;
      if (jobs[i].state) AddState(jobs[i], jobs[i].spare_state, /*continues=*/true);
    }
    results = results.Rows(0, Count(jobs));
    drafter_.network->Run(ops_, input_, memory_, features, of_pass, results);
  }
}

// Returns the rows of the last pass's `results` that belong to `jobs`, if the drafter reads them.
Matrix DraftRunner::CloseUp(std::span<const DraftJob> jobs, Matrix results, Scratch& scratch) {
  const bool reads_results = drafter_.features || drafter_.anchored;
  if (!reads_results || jobs.back().row == Count(jobs) - 1) return results.Rows(0, Count(jobs));
  std::vector<int> rows;
  for (const DraftJob& job : jobs) rows.push_back(job.row);
  const Matrix kept = scratch.Take(Count(rows), results.cols);
  ops_.GatherRows(results, rows, kept);
  return kept;
}

void DraftRunner::DraftAtOnce(std::span<DraftJob> jobs) {
  BeginPass();
  for (const DraftJob& job : jobs) {
    const PositionRange tail{Unread(job).begin, job.anchor()};
    if (tail.size() > 0) AddRows(job, tail);
    MarkRead(job, tail);
  }
  if (!input_.tokens.empty()) RunOnFeatures(scratch(), {});

  const DraftBlock& block = drafter_.block.value();
  std::vector<int> first_rows;
  BeginPass();
  for (DraftJob& job : jobs) {
    first_rows.push_back(Count(input_.tokens) + block.first_draft);
    job.drafts.assign(job.count, block.mask);
    AddRows(job, {job.anchor(), job.anchor() + block.first_draft + job.count});
    job.drafts.clear();
  }
  // By depth, since what a row may sample depends on the drafts before it.
  for (int depth = 0; depth < jobs.front().count; ++depth) {
    for (int i = 0; i < Count(Deeper(jobs, depth)); ++i) {
      input_.wanted.push_back(first_rows[i] + depth);
    }
  }
  Scratch rest = scratch();
  const Matrix results = rest.Take(Count(input_.wanted), drafter_.width);
  drafter_.network->Run(ops_, input_, memory_, {}, rest, results);

  const DraftScores scores = sampler_.Score(results, jobs, rest);
  for (int depth = 0, row = 0; row < results.rows; ++depth) {
    jobs = Deeper(jobs, depth);
    if (std::ranges::none_of(jobs, &DraftJob::growing)) return;
    sampler_.Extend(scores.Rows(row, Count(jobs)), jobs);
    row += Count(jobs);
  }
}

void DraftRunner::BeginPass() {
  input_.tokens.clear();
  input_.positions.clear();
  for (std::vector<SequenceSpan>& group : input_.sequences) group.clear();
  input_.wanted.clear();
  input_.states.clear();
  input_.earlier_tokens.clear();
}

void DraftRunner::AddRows(const DraftJob& job, PositionRange range) {
  std::vector<TokenId>& earlier = input_.earlier_tokens.emplace_back();
  for (int position = std::max(range.begin - drafter_.lookback, 0); position < range.begin;
       ++position) {
    earlier.push_back(job.TokenAt(position));
  }
  for (int position = range.begin; position < range.end; ++position) {
    // An id from the padding of a larger vocabulary means nothing, so any other can stand in.
    const TokenId token = job.TokenAt(position);
    input_.tokens.push_back(ToIndex(token) < drafter_.known_tokens ? token : TokenId{0});
    input_.positions.push_back(drafter_.anchored ? job.anchor() : position);
  }
  // An anchored row sees what the last row that the target has computed saw.
  const int start = drafter_.anchored ? job.anchor() - 1 : range.begin;
  for (int group = 0; group < Count(input_.sequences); ++group) {
    input_.sequences[group].push_back(
        {.rows = range.size(), .start = start, .blocks = job.entry->tables[cache_ ? 0 : group]});
  }
}

// For the rows added last. They start from `slot` if it `continues`, and else from the job's state.
void DraftRunner::AddState(const DraftJob& job, int slot, bool continues) {
  const SequenceSpan& rows = input_.sequences.front().back();
  StateSpan span{.first_row = Count(input_.tokens) - rows.rows, .rows = rows.rows, .slot = slot};
  if (rows.start > 0) span.from = continues ? slot : job.state.value();
  input_.states.push_back(span);
}

void DraftRunner::MarkRead(const DraftJob& job, PositionRange range) {
  if (cache_) cache_->MarkFilled(job.table(), range);
  if (states_) states_->Set(job.state.value(), job.Before(range.end));
}

void DraftRunner::RunOnFeatures(Scratch scratch, Matrix out) {
  Matrix features;
  if (drafter_.features) {
    features = scratch.Take(Count(input_.tokens), drafter_.width);
    cache_.value().LoadFeatures(input_.sequences.front(), features);
  }
  drafter_.network->Run(ops_, input_, memory_, features, scratch, out);
}

void DraftRunner::RunOnFinalStates(std::span<const DraftJob> jobs, Scratch scratch, Matrix out) {
  const FinalStates& states = final_states_.value();
  std::vector<int> rows;
  for (const DraftJob& job : jobs) {
    rows.push_back(states.Find(job.entry->request, job.anchor() - 1).value());
  }
  const Matrix features = scratch.Take(Count(jobs), drafter_.width);
  ops_.GatherRows(states.all(), rows, features.Cols(0, states.all().cols));
  drafter_.network->Run(ops_, input_, memory_, features, scratch, out);
}

}  // namespace lockstep
