#include "checkpoint/torch/pickle.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/ids.h"
#include "checkpoint/torch/byte_cursor.h"

namespace lockstep {
namespace {

// One tensor takes about 35 opcodes.
constexpr int kMaxOpcodes = 1 << 20;

constexpr std::string_view kOrderedDict = "collections.OrderedDict";

// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinPersId = 'Q',
  kReduce = 'R',
  kBinUnicode = 'X',
  kBuild = 'b',
  kGlobal = 'c',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8A,
  kShortBinUnicode = 0x8C,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

[[noreturn]] void RefuseStructure() { throw Error("its pickle is not a dictionary of tensors"); }

class Interpreter {
 public:
  Interpreter(std::string_view bytes, std::span<const std::string_view> globals,
              std::deque<PickleNode>& nodes)
      : input_(bytes), globals_(globals), nodes_(nodes) {}

  const PickleNode* Run() {
    for (int count = 0; count < kMaxOpcodes; ++count) {
      const auto opcode = input_.Read<Opcode>();
      if (opcode == Opcode::kStop) return Top();
      Step(opcode);
    }
    throw Error("its pickle has more than {} opcodes", kMaxOpcodes);
  }

 private:
  void Step(Opcode opcode) {
    switch (opcode) {
      case Opcode::kProto:
        return Skip(1);
      case Opcode::kFrame:
        return Skip(8);
      case Opcode::kMark:
        return marks_.push_back(stack_.size());
      case Opcode::kNone:
        return Push({});
      case Opcode::kNewTrue:
      case Opcode::kNewFalse:
        return Push({PickleNode::Kind::kInteger, opcode == Opcode::kNewTrue ? 1 : 0});
      case Opcode::kBinInt:
        return Push({PickleNode::Kind::kInteger, input_.Read<std::int32_t>()});
      case Opcode::kBinInt1:
        return Push({PickleNode::Kind::kInteger, input_.Read<std::uint8_t>()});
      case Opcode::kBinInt2:
        return Push({PickleNode::Kind::kInteger, input_.Read<std::uint16_t>()});
      case Opcode::kLong1:
        return Push({PickleNode::Kind::kInteger, ReadLong()});
      case Opcode::kBinUnicode:
        return Push(
            {.kind = PickleNode::Kind::kText, .text = input_.Take(input_.Read<std::uint32_t>())});
      case Opcode::kShortBinUnicode:
        return Push(
            {.kind = PickleNode::Kind::kText, .text = input_.Take(input_.Read<std::uint8_t>())});
      case Opcode::kEmptyTuple:
        return Push({PickleNode::Kind::kTuple});
      case Opcode::kTuple1:
      case Opcode::kTuple2:
      case Opcode::kTuple3:
        return Push({.kind = PickleNode::Kind::kTuple,
                     .items = Pop(1 + ToIndex(opcode) - ToIndex(Opcode::kTuple1))});
      case Opcode::kTuple:
        return Push({.kind = PickleNode::Kind::kTuple, .items = PopToMark()});
      case Opcode::kEmptyDict:
        return Push({PickleNode::Kind::kDict});
      case Opcode::kSetItem:
        return SetItems(Pop(2));
      case Opcode::kSetItems:
        return SetItems(PopToMark());
      case Opcode::kBinPut:
        return Remember(input_.Read<std::uint8_t>());
      case Opcode::kLongBinPut:
        return Remember(input_.Read<std::uint32_t>());
      case Opcode::kMemoize:
        return Remember(memo_.size());
      case Opcode::kBinGet:
        return Recall(input_.Read<std::uint8_t>());
      case Opcode::kLongBinGet:
        return Recall(input_.Read<std::uint32_t>());
      case Opcode::kGlobal:
        return PushGlobal({input_.Line(), input_.Line()});
      case Opcode::kStackGlobal: {
        const auto parts = Pop(2);
        return PushGlobal({parts[0]->As(PickleNode::Kind::kText).text,
                           parts[1]->As(PickleNode::Kind::kText).text});
      }
      case Opcode::kReduce:
        return PushCall();
      case Opcode::kBinPersId:
        return Push({.kind = PickleNode::Kind::kPersistent, .items = Pop(1)});
      case Opcode::kBuild:
        // A state dict's attributes hold only the versions of its modules.
        Pop(1);
        Top()->As(PickleNode::Kind::kDict);
        return;
      default:
        throw Error("its pickle has the opcode {:#04x}, which no tensor needs", ToIndex(opcode));
    }
  }

  void Skip(int bytes) { input_.Take(bytes); }

  std::int64_t ReadLong() {
    const std::string_view bytes = input_.Take(input_.Read<std::uint8_t>());
    if (bytes.size() > sizeof(std::int64_t)) throw Error("its pickle has an integer over 64 bits");
    std::int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  void Push(PickleNode node) { stack_.push_back(&nodes_.emplace_back(std::move(node))); }

  // The nodes above the innermost mark.
  std::size_t Available() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  PickleNode* Top() const {
    if (Available() == 0) RefuseStructure();
    return stack_.back();
  }

  std::vector<const PickleNode*> Pop(std::size_t count) {
    if (Available() < count) RefuseStructure();
    std::vector<const PickleNode*> items(stack_.end() - static_cast<std::ptrdiff_t>(count),
                                         stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const PickleNode*> PopToMark() {
    if (marks_.empty()) RefuseStructure();
    std::vector<const PickleNode*> items = Pop(Available());
    marks_.pop_back();
    return items;
  }

  void SetItems(const std::vector<const PickleNode*>& items) {
    PickleNode* dict = Top();
    if (dict->kind != PickleNode::Kind::kDict || items.size() % 2 != 0) RefuseStructure();
    dict->items.insert(dict->items.end(), items.begin(), items.end());
  }

  void Remember(std::size_t key) { memo_[key] = Top(); }

  void Recall(std::size_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) RefuseStructure();
    stack_.push_back(found->second);
  }

  // The parameter is a pair, because braces evaluate their elements in order and arguments do not.
  void PushGlobal(std::pair<std::string_view, std::string_view> module_and_name) {
    const std::string name =
        fmt::format("{:.100}.{:.100}", module_and_name.first, module_and_name.second);
    if (name == kOrderedDict)
      return Push({.kind = PickleNode::Kind::kGlobal, .text = kOrderedDict});
    const auto found = std::ranges::find(globals_, name);
    if (found == globals_.end()) {
      throw Error("its pickle refers to {}, which no tensor needs", name);
    }
    Push({.kind = PickleNode::Kind::kGlobal, .text = *found});
  }

  void PushCall() {
    const auto parts = Pop(2);
    const std::string_view callee = parts[0]->As(PickleNode::Kind::kGlobal).text;
    const PickleNode& arguments = parts[1]->As(PickleNode::Kind::kTuple);
    if (callee == kOrderedDict && arguments.items.empty()) return Push({PickleNode::Kind::kDict});
    Push({.kind = PickleNode::Kind::kCall, .text = callee, .items = {&arguments}});
  }

  ByteCursor input_;
  std::span<const std::string_view> globals_;
  std::deque<PickleNode>& nodes_;
  std::vector<PickleNode*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::size_t, PickleNode*> memo_;
};

}  // namespace

const PickleNode& PickleNode::As(PickleNode::Kind expected) const {
  if (kind != expected) RefuseStructure();
  return *this;
}

const PickleNode& PickleNode::Item(std::size_t index) const {
  if (index >= items.size()) RefuseStructure();
  return *items[index];
}

Pickle::Pickle(std::string_view bytes, std::span<const std::string_view> globals)
    : root_(Interpreter(bytes, globals, nodes_).Run()) {}

}  // namespace lockstep
