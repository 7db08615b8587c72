#include "protocol/dialects/shared/tagged_calls.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/marker_scanner.h"

namespace lockstep {
namespace {

class TaggedCallParser final : public OutputParser {
 public:
  // All of `markups` have the same opening and closing tags.
  TaggedCallParser(std::vector<const TaggedCalls*> markups, const OutputSyntax& syntax,
                   PartSink& next)
      : OutputParser(next),
        markups_(std::move(markups)),
        syntax_(syntax),
        open_(markups_.front()->tags().open),
        close_(markups_.front()->tags().close),
        body_end_(markups_.front()->tags().body_end),
        other_open_(markups_.front()->tags().other_open) {}

  void Flush() override {
    EndCall();
    const std::string rest = scanner_.Release();
    if (closing_due_ && (close_.starts_with(rest) || body_end_.starts_with(rest)) &&
        opening_.empty())
      return;
    Emit(Part::kContent, std::exchange(opening_, {}) + rest);
  }

  std::vector<std::string_view> markers() const override {
    std::vector<std::string_view> all{open_, close_, body_end_};
    for (const TaggedCalls* markup : markups_) {
      const std::vector<std::string_view>& more = markup->tags().body_markers;
      all.insert(all.end(), more.begin(), more.end());
    }
    std::erase(all, "");
    return all;
  }

 private:
  void Take(char byte) override {
    if (call_) {
      const CallStep step = call_->Take(byte);
      if (step != CallStep::kMore) EndCall();
      if (step != CallStep::kForeign) return;
    }
    ListWatched();
    const auto [text, found] = scanner_.Take(byte, watched_);
    found.empty() ? TakeText(text) : TakeMarker(found);
  }

  void ListWatched() {
    watched_ = {open_, other_open_};
    if (closing_due_) watched_.insert(watched_.end(), {close_, body_end_});
    for (const TaggedCalls* markup : markups_) {
      for (const std::string_view start : markup->tags().body_starts) {
        if (start.size() > 1 && (markup->tags().open_is_optional || !opening_.empty())) {
          watched_.push_back(start);
        }
      }
    }
  }

  void TakeText(const std::string& text) {
    if (!opening_.empty() && IsBlank(text)) {
      opening_ += text;
    } else if (opening_.empty() || !(BeginCall(text) || BeginAnyCall(text))) {
      Emit(Part::kContent, std::exchange(opening_, {}) + text);
    }
  }

  void TakeMarker(std::string_view found) {
    if (found == body_end_) return;
    closing_due_ = false;
    if (found == open_ || found == other_open_) {
      Emit(Part::kContent, std::exchange(opening_, found));
    } else {
      BeginCall(found);
    }
  }

  // Returns false if no markup's body begins with `start`.
  bool BeginCall(std::string_view start) {
    for (const TaggedCalls* markup : markups_) {
      if (std::ranges::count(markup->tags().body_starts, start) == 0) continue;
      call_ = markup->ReadBody(std::exchange(opening_, {}).append(start), syntax_, next());
      return true;
    }
    return false;
  }

  // Returns false unless there is a markup whose body may begin with any text.
  bool BeginAnyCall(const std::string& text) {
    for (const TaggedCalls* markup : markups_) {
      if (!markup->tags().body_starts.empty()) continue;
      call_ = markup->ReadBody(std::exchange(opening_, {}), syntax_, next());
      for (const char byte : text + scanner_.Release()) Take(byte);
      return true;
    }
    return false;
  }

  void EndCall() {
    if (call_) closing_due_ = call_->Finish();
    call_.reset();
  }

  std::vector<const TaggedCalls*> markups_;
  const OutputSyntax& syntax_;
  std::string_view open_;
  std::string_view close_;
  std::string_view body_end_;
  std::string_view other_open_;
  std::vector<std::string_view> watched_;  // The markers that can come next.

  MarkerScanner scanner_;
  std::string opening_;       // The opening tag and the blanks after it, while a call may follow.
  bool closing_due_ = false;  // The next closing tag belongs to a call. It may never come.
  std::unique_ptr<CallReader> call_;
};

}  // namespace

TaggedCalls::TaggedCalls(MarkupInfo info, Tags tags, CallList list)
    : CallMarkup(std::move(info), list), tags_(std::move(tags)) {}

std::unique_ptr<OutputParser> TaggedCalls::MakeParser(const OutputSyntax& syntax,
                                                      PartSink& next) const {
  std::vector<const TaggedCalls*> markups;
  for (const CallMarkup* markup : {syntax.calls, syntax.other_calls}) {
    const auto* tagged = dynamic_cast<const TaggedCalls*>(markup);
    if (tagged != nullptr && tagged->tags_.open == tags_.open &&
        tagged->tags_.close == tags_.close) {
      markups.push_back(tagged);
    }
  }
  if (markups.front() != this) return nullptr;
  return std::make_unique<TaggedCallParser>(std::move(markups), syntax, next);
}

std::string TaggedCalls::Grammar(const AllowedCalls& allowed) const {
  const auto call = [this](const Tool& tool) { return TagFor(tool); };
  if (allowed.forced) return structural::ListOfCalls(allowed, call, list());
  // The parser would take these for the start of a call, which the grammar did not bind.
  const std::string_view excluded =
      tags_.open_is_optional ? tags_.body_starts.front() : tags_.other_open;
  if (list().open.empty()) return structural::CallsAmongText(allowed, call, tags_.open, excluded);
  const std::string calls = structural::ListOfCalls(allowed, call, {.separator = list().separator});
  return structural::TextThenTag(structural::Tag(list().open, calls, list().close), tags_.open,
                                 excluded);
}

const std::string& TaggedCalls::BareName(const Tool& tool) {
  if (std::ranges::all_of(tool.name, IsBareNameByte)) return tool.name;
  throw RequestError("tools",
                     "This model cannot write the name {}. Leave quotes and brackets out of it.",
                     Quote(tool.name));
}

}  // namespace lockstep
