#include "ops/cuda/attention_schedule.h"

#include <algorithm>
#include <functional>

#include "base/ids.h"
#include "ops/cuda/launcher.h"
#include "ops/online_softmax.h"

namespace lockstep::cuda {
namespace {

using online_softmax::kSegmentKeys;

// Blocks on a multiprocessor: at once, and over a launch. More of them end more evenly, but even a
// spare one takes time.
constexpr int kResidentBlocks = 2;
constexpr int kLeastBlocks = 4;
constexpr int kMostBlocks = 16;

int FirstSegment(KeyRange keys) { return keys.begin / kSegmentKeys; }
int CountSegments(KeyRange keys) { return CeilDiv(keys.end, kSegmentKeys) - FirstSegment(keys); }

KeyRange KeysOfRows(const Sight& sight, const AttentionTask& task, int first, int last) {
  return {sight.KeysOf(task.start, task.rows, first).begin,
          sight.KeysOf(task.start, task.rows, last).end};
}

// Returns a task for each bundle of queries, with all their keys. A sequence's come together.
std::vector<AttentionTask> BundleQueries(std::span<const SequenceSpan> sequences,
                                         std::span<const int> origins, const Sight& sight) {
  std::vector<AttentionTask> bundles;
  int first_row = 0;
  for (int i = 0; i < Count(sequences); ++i) {
    AttentionTask task{first_row, sequences[i].start, sequences[i].rows, origins[i]};
    for (; task.first_query < task.rows * sight.group; task.first_query += kTaskQueries) {
      task.queries = std::min(task.rows * sight.group - task.first_query, kTaskQueries);
      task.keys = KeysOfRows(sight, task, task.first_query / sight.group,
                             (task.first_query + task.queries - 1) / sight.group);
      bundles.push_back(task);
    }
    first_row += task.rows;
  }
  return bundles;
}

// Gives a sequence records, and its bundles tasks of at most `task_segments`.
void SplitSequence(std::span<const AttentionTask> bundles, const Sight& sight, int task_segments,
                   AttentionSchedule& schedule) {
  const AttentionTask& sequence = bundles.front();
  const KeyRange all = KeysOfRows(sight, sequence, 0, sequence.rows - 1);
  const int stride = sequence.rows * sight.group;
  const int origin = schedule.records - FirstSegment(all) * stride;
  schedule.records += CountSegments(all) * stride;
  for (int row = 0; row < sequence.rows; ++row) {
    const KeyRange keys = KeysOfRows(sight, sequence, row, row);
    schedule.split_rows.push_back(
        {.row = sequence.first_row + row,
         .first_record = origin + FirstSegment(keys) * stride + row * sight.group,
         .record_stride = stride,
         .segments = CountSegments(keys)});
  }
  for (AttentionTask task : bundles) {
    const KeyRange keys = task.keys;
    const int shares = CeilDiv(CountSegments(keys), task_segments);
    const auto bound = [&](int share) {
      const int segment = FirstSegment(keys) + CountSegments(keys) * share / shares;
      return std::clamp(segment * kSegmentKeys, keys.begin, keys.end);
    };
    task.split = true;
    task.records = origin;
    for (int share = 0; share < shares; ++share) {
      task.keys = {bound(share), bound(share + 1)};
      schedule.tasks.push_back(task);
    }
  }
}

}  // namespace

AttentionSchedule ScheduleAttention(std::span<const SequenceSpan> sequences,
                                    std::span<const int> origins, const Sight& sight,
                                    const AttentionRoom& room) {
  const std::vector<AttentionTask> bundles = BundleQueries(sequences, origins, sight);
  const int padded = Padded(Count(bundles));
  const bool idle = padded * room.columns < kResidentBlocks * room.multiprocessors;
  // Splitting adds at most `spare` tasks, since each that it adds stands for `task_segments`.
  const int spare = CeilDiv(
      room.multiprocessors * std::clamp(kResidentBlocks * padded, kLeastBlocks, kMostBlocks),
      room.columns);
  std::int64_t segments = 0;
  for (const AttentionTask& bundle : bundles) segments += CountSegments(bundle.keys);
  const auto task_segments = static_cast<int>(CeilDiv<std::int64_t>(segments, spare));

  AttentionSchedule schedule;
  int splittable_rows = 0;
  for (std::span rest(bundles); !rest.empty();) {
    const int rows = rest.front().rows;
    const std::span own = rest.first(CeilDiv(rows * sight.group, kTaskQueries));
    rest = rest.subspan(own.size());
    const bool splittable = idle || rows <= kMostDraftRows;
    if (splittable) splittable_rows += rows;
    const int length = CountSegments({own.front().keys.begin, own.back().keys.end});
    if (splittable && length > task_segments &&
        schedule.records + std::int64_t{length} * rows * sight.group <= room.records) {
      SplitSequence(own, sight, task_segments, schedule);
    } else {
      schedule.tasks.insert(schedule.tasks.end(), own.begin(), own.end());
    }
  }
  std::ranges::sort(schedule.tasks, std::greater{},
                    [](const AttentionTask& task) { return task.keys.end - task.keys.begin; });
  schedule.most_tasks = padded + (splittable_rows > 0 ? spare : 0);
  schedule.most_split_rows = splittable_rows > 0 ? Padded(splittable_rows) : 0;
  return schedule;
}

}  // namespace lockstep::cuda
