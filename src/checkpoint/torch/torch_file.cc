#include "checkpoint/torch/torch_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/zip_archive.h"

namespace lockstep {
namespace {

// Nodes can be shared, so these keep the result in proportion to the pickle.
constexpr std::size_t kMaxNameBytes = 256;
constexpr std::size_t kMaxRank = 8;

constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
constexpr std::string_view kRebuildParameter = "torch._utils._rebuild_parameter";

struct StorageType {
  std::string_view global;
  const char* type;
  int bytes;
};

constexpr std::array kStorageTypes{
    StorageType{"torch.BFloat16Storage", "BF16", 2}, StorageType{"torch.HalfStorage", "F16", 2},
    StorageType{"torch.FloatStorage", "F32", 4},     StorageType{"torch.LongStorage", "I64", 8},
    StorageType{"torch.IntStorage", "I32", 4},       StorageType{"torch.CharStorage", "I8", 1},
    StorageType{"torch.ByteStorage", "U8", 1},       StorageType{"torch.BoolStorage", "BOOL", 1}};

// The members of an archive, which all lie in one folder of any name.
class Records {
 public:
  explicit Records(std::string_view archive) : members_(ListZipMembers(archive)) {
    if (members_.empty()) return;
    const std::string_view first = members_.begin()->first;
    folder_ = first.substr(0, first.find('/'));
  }

  bool Has(std::string_view name) const { return members_.contains(Path(name)); }

  std::string_view Get(std::string_view name) const {
    const auto found = members_.find(Path(name));
    if (found == members_.end()) throw Error("it lacks the record {:.200}", name);
    return found->second;
  }

 private:
  std::string Path(std::string_view name) const {
    return fmt::format("{}/{}", folder_.substr(0, kMaxNameBytes), name);
  }

  std::map<std::string_view, std::string_view> members_;
  std::string_view folder_;
};

std::int64_t SizeFrom(const PickleNode& node) {
  if (node.As(PickleNode::Kind::kInteger).integer < 0)
    throw Error("it has a negative size, stride or offset");
  return node.integer;
}

std::string_view NameFrom(const PickleNode& node) {
  if (node.As(PickleNode::Kind::kText).text.size() > kMaxNameBytes) {
    throw Error("the name {:.80}... is too long", node.text);
  }
  return node.text;
}

// The arguments of _rebuild_tensor_v2: storage, offset, shape, strides, requires_grad, hooks.
const PickleNode& TensorArguments(const PickleNode& value, std::string_view name) {
  const bool parameter = value.kind == PickleNode::Kind::kCall && value.text == kRebuildParameter;
  const PickleNode& call = parameter ? value.Item(0).Item(0) : value;
  // A seventh argument would ask for the numbers to be negated or conjugated.
  if (call.kind != PickleNode::Kind::kCall || call.text != kRebuildTensor ||
      call.Item(0).items.size() != 6) {
    throw Error("its entry {} is not a plain tensor", name);
  }
  return call.Item(0);
}

// Fills in the shape, and returns the number of elements.
std::int64_t ReadShape(const PickleNode& shape, const PickleNode& strides, StoredTensor& tensor) {
  const std::size_t rank = shape.As(PickleNode::Kind::kTuple).items.size();
  if (rank > kMaxRank || strides.As(PickleNode::Kind::kTuple).items.size() != rank) {
    throw Error("tensor {} has no valid shape", tensor.name);
  }
  tensor.shape.resize(rank);
  std::int64_t count = 1;
  for (std::size_t axis = rank; axis-- > 0;) {
    const std::int64_t extent = tensor.shape[axis] = SizeFrom(shape.Item(axis));
    if (SizeFrom(strides.Item(axis)) != count && extent > 1 && count > 0) {
      throw Error("tensor {} is not contiguous", tensor.name);
    }
    if (__builtin_mul_overflow(count, extent, &count)) {
      throw Error("the shape of tensor {} overflows 64 bits", tensor.name);
    }
  }
  return count;
}

StoredTensor ReadTensor(std::string_view name, const PickleNode& value, const Records& records) {
  const PickleNode& arguments = TensorArguments(value, name);
  // "storage", type, key, device, elements.
  const PickleNode& id =
      arguments.Item(0).As(PickleNode::Kind::kPersistent).Item(0).As(PickleNode::Kind::kTuple);
  const auto* type = std::ranges::find(kStorageTypes, id.Item(1).As(PickleNode::Kind::kGlobal).text,
                                       &StorageType::global);
  if (type == kStorageTypes.end()) throw Error("tensor {} has no valid type", name);
  const std::string_view storage = records.Get(fmt::format("data/{}", NameFrom(id.Item(2))));

  StoredTensor tensor{std::string(name), type->type};
  const std::int64_t capacity = std::ssize(storage) / type->bytes;
  const std::int64_t offset = SizeFrom(arguments.Item(1));
  const std::int64_t count = ReadShape(arguments.Item(2), arguments.Item(3), tensor);
  if (SizeFrom(id.Item(4)) != capacity || offset > capacity || count > capacity - offset) {
    throw Error("tensor {} does not fit its storage", name);
  }
  tensor.bytes =
      std::as_bytes(std::span(storage)).subspan(offset * type->bytes, count * type->bytes);
  return tensor;
}

// Returns what `read` makes of the file's root object and its records.
template <typename Read>
auto ReadArchive(const MappedFile& file, const Read& read) {
  const std::string_view archive = WeightFileText(file);
  try {
    if (!archive.starts_with("PK")) {
      throw Error("it is not in the zip format of torch 1.6 and later");
    }
    const Records records(archive);
    if (records.Has("byteorder") && records.Get("byteorder") != "little") {
      throw Error("it is not little-endian");
    }
    std::vector<std::string_view> globals{kRebuildTensor, kRebuildParameter};
    for (const StorageType& type : kStorageTypes) globals.push_back(type.global);
    const Pickle pickle(records.Get("data.pkl"), globals);
    return read(pickle.root(), records);
  } catch (const Error& error) {
    throw ConfigError("Cannot read {}: {}. Download it again, or use a safetensors copy.",
                      file.path().string(), error.what());
  }
}

const PickleNode* FindEntry(const PickleNode& dict, std::string_view key) {
  for (std::size_t i = 0; i < dict.items.size(); i += 2) {
    if (NameFrom(*dict.items[i]) == key) return dict.items[i + 1];
  }
  return nullptr;
}

}  // namespace

std::vector<StoredTensor> ListTorchTensors(const MappedFile& file) {
  return ReadArchive(file, [](const PickleNode& root, const Records& records) {
    const std::vector<const PickleNode*>& items = root.As(PickleNode::Kind::kDict).items;
    std::vector<StoredTensor> tensors;
    for (std::size_t i = 0; i < items.size(); i += 2) {
      tensors.push_back(ReadTensor(NameFrom(*items[i]), *items[i + 1], records));
    }
    return tensors;
  });
}

LabelledTensor ReadLabelledTensor(const MappedFile& file, std::string_view name,
                                  std::string_view label) {
  return ReadArchive(file, [&](const PickleNode& root, const Records& records) {
    if (root.kind != PickleNode::Kind::kDict)
      return LabelledTensor{ReadTensor(name, root, records)};
    const PickleNode* tensor = FindEntry(root, name);
    if (tensor == nullptr) throw Error("it lacks the entry {}", name);
    LabelledTensor read{ReadTensor(name, *tensor, records)};
    if (const PickleNode* integer = FindEntry(root, label)) {
      read.label = integer->As(PickleNode::Kind::kInteger).integer;
    }
    return read;
  });
}

}  // namespace lockstep
