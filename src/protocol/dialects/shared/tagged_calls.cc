#include "protocol/dialects/shared/tagged_calls.h"

#include <algorithm>
#include <utility>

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
        watched_{"", open_} {
    for (const TaggedCalls* markup : markups_) {
      if (markup->tags().open_is_optional) watched_.push_back(markup->tags().body_starts.front());
    }
  }

  void Flush() override {
    EndCall();
    const std::string rest = scanner_.Release();
    if (closing_due_ && close_.starts_with(rest) && opening_.empty()) return;
    Emit(Part::kContent, std::exchange(opening_, {}) + rest);
  }

  std::vector<std::string_view> markers() const override {
    std::vector<std::string_view> all{open_, close_};
    for (const TaggedCalls* markup : markups_) {
      const std::vector<std::string_view>& more = markup->tags().body_markers;
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }

 private:
  void Take(char byte) override {
    if (call_) {
      const CallStep step = call_->Take(byte);
      if (step != CallStep::kMore) EndCall();
      if (step != CallStep::kForeign) return;
    }
    watched_.front() = closing_due_ ? close_ : "";
    const auto [text, found] = scanner_.Take(byte, watched_);
    found.empty() ? TakeText(text) : TakeMarker(found);
  }

  void TakeText(const std::string& text) {
    if (!opening_.empty() && IsBlank(text)) {
      opening_ += text;
    } else if (opening_.empty() || !BeginCall(text)) {
      Emit(Part::kContent, std::exchange(opening_, {}) + text);
    }
  }

  void TakeMarker(std::string_view found) {
    closing_due_ = false;
    if (found == open_) {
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

  void EndCall() {
    if (call_) closing_due_ = call_->Finish();
    call_.reset();
  }

  std::vector<const TaggedCalls*> markups_;
  const OutputSyntax& syntax_;
  std::string_view open_;
  std::string_view close_;
  std::vector<std::string_view> watched_;  // The first is the closing tag, while that is due.

  MarkerScanner scanner_;
  std::string opening_;       // The opening tag and the blanks after it, while a call may follow.
  bool closing_due_ = false;  // The next closing tag belongs to a call. It may never come.
  std::unique_ptr<CallReader> call_;
};

}  // namespace

TaggedCalls::TaggedCalls(MarkupInfo info, Tags tags)
    : CallMarkup(std::move(info)), tags_(std::move(tags)) {}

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
  // The parser would take a body without its opening tag for a call, which the grammar did not
  // bind.
  return structural::CallsAmongText(allowed, call, tags_.open,
                                    tags_.open_is_optional ? tags_.body_starts.front() : "");
}

}  // namespace lockstep
