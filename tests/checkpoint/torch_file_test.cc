// pytorch_model.bin, as torch writes it and as it must never be trusted to be.

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/torch_file.h"
#include "support/environment.h"

namespace lockstep {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string Saved(const std::string& name) {
  const MappedFile file(test::Fixture("formats/torch/" + name + ".bin"));
  return std::string(WeightFileText(file));
}

class TorchFile : public testing::Test {
 protected:
  std::unique_ptr<TensorSource> Open(const std::string& content) const {
    folder_.Write("pytorch_model.bin", content);
    return OpenStoredTensors(folder_.path());
  }

  const test::TempDir folder_;
};

TEST_F(TorchFile, HoldsWhatTorchSaved) {
  for (const char* name : {"protocol2", "protocol4", "zip64"}) {
    SCOPED_TRACE(name);
    const auto source = Open(Saved(name));
    EXPECT_THAT(source->ClaimFloats("whole", {3, 4}, 0)(),
                ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
    EXPECT_THAT(source->ClaimFloats("view", {3}, 0)(), ElementsAre(5, 6, 7));
    EXPECT_THAT(source->ClaimFloats("half", {2, 1}, 0)(), ElementsAre(1.5, -2));
    EXPECT_THAT(source->ClaimFloats("bfloat", {}, 1)(), ElementsAre(1.25));
    EXPECT_THAT(source->ReadIntegers("d2t", {2}), ElementsAre(-1, std::int64_t{1} << 40));
    EXPECT_THAT(source->ReadIntegers("t2d", {3}), ElementsAre(1, 0, 1));
    source->CheckAllClaimed();
  }
}

TEST_F(TorchFile, NoticesTruncationAtEveryLength) {
  const std::string whole = Saved("protocol2");
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT([&] { Open(whole.substr(0, length)); },
                ThrowsMessage<ConfigError>(HasSubstr("pytorch_model.bin: it is")));
  }
}

TEST_F(TorchFile, StaysInsideTheFileWhicheverByteIsWrong) {
  int refused = 0;
  for (const char* name : {"protocol2", "zip64"}) {
    const std::string whole = Saved(name);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string damaged = whole;
      damaged[at] = static_cast<char>(damaged[at] ^ (at % 2 == 0 ? 0xFF : 0x08));
      const MappedFile file(folder_.Write("damaged.bin", damaged));
      try {
        for (const StoredTensor& tensor : ListTorchTensors(file)) {
          ASSERT_GE(tensor.bytes.data(), file.bytes().data());
          ASSERT_LE(tensor.bytes.data() + tensor.bytes.size(), file.bytes().data() + whole.size());
        }
      } catch (const ConfigError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(TorchFile, NamesWhatIsUnsound) {
  // "whole" is pickled as: storage of 12, offset 0, shape (3, 4), strides (4, 1).
  const std::vector<std::tuple<std::string, std::string, const char*>> edits{
      {"QK\0K\3K\4"s, "QK\1K\3K\4"s, "tensor whole does not fit its storage"},
      {"QK\0K\3K\4"s, "QK\0K\4K\4"s, "tensor whole does not fit its storage"},
      {"K\14t", "K\15t", "tensor whole does not fit its storage"},
      {"K\4K\1", "K\1K\3", "tensor whole is not contiguous"},
      {"QK\0K\3K\4"s, "QK\0\212\1\377\210"s, "negative size"},
      {"_rebuild_tensor_v2", "_rebuild_tensor_v9", "refers to torch._utils._rebuild_tensor_v9"},
      {"little", "bigend", "not little-endian"},
  };
  for (const auto& [before, after, message] : edits) {
    std::string content = Saved("protocol2");
    content.replace(content.find(before), before.size(), after);
    EXPECT_THAT([&] { Open(content); }, ThrowsMessage<ConfigError>(HasSubstr(message)));
  }
  std::string deflated = Saved("protocol2");
  deflated[deflated.find("PK\1\2") + 10] = 8;
  EXPECT_THAT([&] { Open(deflated); }, ThrowsMessage<ConfigError>(HasSubstr("is compressed")));
}

TEST(Pickle, RefusesAllButData) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"cbuiltins\nprint\n)R.", "refers to builtins.print"},
      {"\214\10builtins\214\5print\223)R.", "refers to builtins.print"},
      {"(ibuiltins\nprint\n.", "opcode 0x69"},
      {"N)R.", "not a dictionary"},
      {".", "not a dictionary"},
      {"t.", "not a dictionary"},
      {"N(\205.", "not a dictionary"},
      {"h\7.", "not a dictionary"},
      {"}(Nu.", "not a dictionary"},
      {"X\377\377\377\377a.", "truncated"},
      {"cno newline", "truncated"},
      {"\212\011123456789.", "over 64 bits"},
      {std::string(2 << 20, '('), "more than 1048576 opcodes"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT([&] { Pickle(bytes, {}).root(); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Pickle, SurvivesDepthCyclesAndFarMemos) {
  const std::string deep = "N" + std::string(500'000, '\205') + ".";
  EXPECT_EQ(Pickle(deep, {}).root().items.size(), 1);
  const Pickle cycle("}r\377\377\377\377Nj\377\377\377\377s.", {});
  EXPECT_EQ(&cycle.root().Item(1), &cycle.root());
}

}  // namespace
}  // namespace lockstep
