#include "ops/cpu/linear/linear.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "matrices.h"

namespace lockstep::test {
namespace {

using cpu::LinearOps;

constexpr std::array kDTypes{DType::kBFloat16, DType::kFloat32};

// Each back end, given any of these counts of rows of `x`, gives the bits that the recipe gives
// them in the whole batch.
void ExpectTheRecipe(const Source& source, const Grid& x, const std::vector<int>& row_counts,
                     int threads) {
  ThreadPool pool(threads);
  for (const DType dtype : kDTypes) {
    std::optional<Grid> expected;
    for (const auto& [name, ops] : Backends(pool, dtype)) {
      const auto weight = source.Load(*ops);
      if (!expected) expected = Multiply(*ops, x, *weight);
      for (const int rows : row_counts) {
        const int first = (x.rows - rows) / 2;
        ASSERT_EQ(
            Difference(Multiply(*ops, x.Rows(first, rows), *weight), expected->Rows(first, rows)),
            "")
            << source.storage.name << " on " << name << " under " << NameOf(dtype) << ", " << rows
            << " rows";
      }
    }
  }
}

// Calls `body(ops)` for each back end and dtype.
template <typename Body>
void OnEveryBackend(const Body& body) {
  ThreadPool pool(1);
  for (const DType dtype : kDTypes) {
    for (const auto& [name, ops] : Backends(pool, dtype)) {
      SCOPED_TRACE(name + " under " + NameOf(dtype));
      body(*ops);
    }
  }
}

class EachStorage : public testing::TestWithParam<std::string> {
 protected:
  const Storage& storage() const { return StorageNamed(GetParam()); }
};

std::vector<std::string> StorageNames() {
  std::vector<std::string> names;
  for (const Storage& storage : Storages()) names.push_back(storage.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Linear, EachStorage, testing::ValuesIn(StorageNames()),
                         [](const auto& test) { return test.param; });

TEST_P(EachStorage, ARowHasTheSameBitsInABatchOfAnySize) {
  std::vector<int> row_counts(41);
  std::iota(row_counts.begin(), row_counts.end(), 0);
  ExpectTheRecipe(Source(storage(), 19, 45), Grid::Random(40, 45, 2), row_counts, 1);
}

TEST_P(EachStorage, RaggedShapesFollowTheRecipe) {
  ExpectTheRecipe(Source(storage(), 1, 1), Grid::Random(2, 1, 2), {1, 2}, 1);
  ExpectTheRecipe(Source(storage(), 32, 512), Grid::Random(3, 512, 2), {3}, 3);
  ExpectTheRecipe(Source(storage(), 290, 70), Grid::Random(2, 70, 2), {2}, 1);  // Uneven streams.
  ExpectTheRecipe(Source(storage(), 45, 1101), Grid::Random(9, 1101, 2), {1, 9}, 3);
}

TEST(Linear, LongBatchesOnSeveralThreadsFollowTheRecipe) {
  // These rows outgrow the cache that a pass may count on, and are prepared in parallel.
  ExpectTheRecipe(Source(StorageNamed("int8"), 20, 2240), Grid::Random(101, 2240, 2), {101}, 3);
  // These have their codes unpacked, for several tiles at once.
  for (const char* name : {"int4_128_zeros", "nvfp4"}) {
    ExpectTheRecipe(Source(StorageNamed(name), 150, 200), Grid::Random(33, 200, 2), {33}, 2);
  }
  ExpectTheRecipe(Source(StorageNamed("bfloat16"), 700, 576), Grid::Random(3, 576, 2), {3}, 3);
}

TEST_P(EachStorage, EmbeddingsAreTheWeights) {
  const Source source(storage(), 131, 577);
  std::optional<Grid> first;
  OnEveryBackend([&](LinearOps& ops) {
    const Grid rows = EmbedAll(ops, *source.Load(ops));
    EXPECT_LE(RelativeRms(rows, source.values), storage().weight_error + 0x1p-23);
    if (!first) first = rows;
    EXPECT_EQ(Difference(rows, *first), "");
  });
}

TEST_P(EachStorage, TheRecipeIsCloseToTheExactProduct) {
  const Source source(storage(), 131, 1101);
  const Grid x = Grid::Random(4, 1101, 2);
  ThreadPool pool(1);
  for (const DType dtype : kDTypes) {
    LinearOps ops(pool, cpu::Isa::kScalar, dtype);
    const auto weight = source.Load(ops);
    const Grid exact =
        ExactProduct(x, storage().weight_error > 0 ? EmbedAll(ops, *weight) : source.values);
    // Activations err by 0.0055 in 8 bits, and by 0.0017 in bfloat16.
    const bool narrowed = dtype != DType::kFloat32 && !GetParam().starts_with("float");
    const double tolerance =
        GetParam().starts_with("int") || GetParam().ends_with("fp4") ? 0.007 : 0.002;
    EXPECT_LT(RelativeRms(Multiply(ops, x, *weight), exact), narrowed ? tolerance : 1e-6);
  }
}

TEST_P(EachStorage, ANanOrAnInfinitySpoilsItsRowAndNoOther) {
  const Source source(storage(), 19, 70);
  const Grid clean = Grid::Random(7, 70, 2);
  Grid x = clean;
  x(1, 69) = NAN;
  x(3, 0) = -INFINITY;
  x(5, 33) = std::bit_cast<float>(0xFFFFFFFF);  // Rounding must not carry this one over to zero.
  OnEveryBackend([&](LinearOps& ops) {
    const auto weight = source.Load(ops);
    const Grid out = Multiply(ops, x, *weight);
    const Grid expected = Multiply(ops, clean, *weight);
    for (int row = 0; row < x.rows; row += 2) {
      EXPECT_EQ(Difference(out.Rows(row, 1), expected.Rows(row, 1)), "");
    }
    for (int row = 1; row < x.rows; row += 2) {
      for (int col = 0; col < out.cols; ++col) ASSERT_FALSE(std::isfinite(out(row, col)));
    }
  });
}

TEST_P(EachStorage, ANanInTheWeightsSpoilsItsOutputAndNoOther) {
  Grid values = Grid::Random(3, 64, 1);
  values(1, 40) = NAN;
  values(2, 5) = INFINITY;
  Source source = storage().encoding ? Source(storage(), 3, 64) : Source(storage(), values);
  if (storage().encoding && storage().encoding->code_type == CodeType::kE4M3) {
    source.data[64 + 40] = 0x7F;
    source.data[128 + 5] = 0xFF;
  } else if (storage().encoding) {
    std::fill(source.scales.begin() + Count(source.scales) / 3, source.scales.end(), 0xFF);
  }
  OnEveryBackend([&](LinearOps& ops) {
    const Grid out = Multiply(ops, Grid(1, 64, 1), *source.Load(ops));
    EXPECT_TRUE(std::isfinite(out(0, 0)));
    EXPECT_FALSE(std::isfinite(out(0, 1)));
    EXPECT_FALSE(std::isfinite(out(0, 2)));
  });
}

TEST_P(EachStorage, ValuesOfEveryMagnitudeFollowTheRecipe) {
  Grid x = Grid::Random(12, 64, 2);
  Grid values = Grid::Random(12, 64, 1);
  constexpr std::array kExponents{-200, -140, -126, -101, -99, -70, -57, -55, -24, -14, 12, 60};
  for (int row = 0; row < x.rows; ++row) {
    for (int col = 0; col < x.cols; ++col) {
      x(row, col) = std::ldexp(x(row, col), kExponents.at(row));
      values(row, col) = std::ldexp(values(row, col), kExponents.at(row));
    }
  }
  Source source = storage().encoding ? Source(storage(), 12, 64) : Source(storage(), values);
  if (storage().encoding) source.scales[0] = 0;  // In E8M0, a denormal.
  ExpectTheRecipe(source, x, {12}, 1);
}

TEST(Linear, ExtremeCodesDoNotSaturate) {
  // For 8-bit weights, the two codes of a pair add up to 128 at most.
  const auto extremes = [](CodeType type) {
    Grid x(4, 64);
    for (int col = 0; col < x.cols; ++col) {
      x(0, col) = type == CodeType::kInt8 ? 127 * (col % 4 / 2 == col % 2) : 127;
      x(1, col) = -x(0, col);
      x(2, col) = col % 2 == 0 ? 127 : -127;
      x(3, col) = -x(2, col);
    }
    return x;
  };
  struct Pattern {
    CodeType type;
    std::array<std::uint8_t, 2> bytes;
    std::array<float, 2> values;  // Of even and of odd inputs.
  };
  for (const auto& [type, bytes, values] :
       std::vector<Pattern>{{CodeType::kInt8, {0, 0}, {-128, -128}},
                            {CodeType::kInt8, {255, 255}, {127, 127}},
                            {CodeType::kInt8, {0, 255}, {-128, 127}},
                            {CodeType::kInt8, {255, 0}, {127, -128}},
                            {CodeType::kInt4, {0, 0}, {-8, -8}},
                            {CodeType::kInt4, {0xFF, 0xFF}, {7, 7}},
                            {CodeType::kE2M1, {0x77, 0x77}, {6, 6}},
                            {CodeType::kE2M1, {0xFF, 0xFF}, {-6, -6}},
                            {CodeType::kE2M1, {0xF7, 0xF7}, {6, -6}}}) {
    Source source({.encoding = Encoding{type, ScaleType::kE8M0, 32}}, 1, 64);
    source.scales = {127, 127};
    for (int i = 0; i < Count(source.data); ++i) source.data[i] = bytes.at(i % 2);
    for (int i = 0; i < 64; ++i) source.values(0, i) = values.at(i % 2);
    const Grid x = extremes(type);
    OnEveryBackend([&](LinearOps& ops) {
      EXPECT_EQ(Difference(Multiply(ops, x, *source.Load(ops)), ExactProduct(x, source.values)),
                "");
    });
    ExpectTheRecipe(source, extremes(CodeType::kInt4), {4}, 1);  // Pairs of 64 and 64.
  }
}

TEST(Linear, Int8DoesNotOverflowWhenActivationsLineUpWithWeights) {
  // A row times itself has the largest sums that its lengths allow. A lone weight transforms to 32
  // codes of one size, and equal ones to a single code.
  Grid values = Grid::Random(200, 32, 1);
  for (int row = 0; row < 40; ++row) {
    for (int col = 0; col < values.cols; ++col) values(row, col) = row >= 32 || col == row ? 1 : 0;
  }
  const Source source(StorageNamed("int8"), values);
  Grid x = source.values;
  for (int row = 1; row < x.rows; row += 2) {
    for (int col = 0; col < x.cols; ++col) x(row, col) = -x(row, col);
  }
  ExpectTheRecipe(source, x, {x.rows}, 1);
}

TEST(Linear, Int8IsCloserThanQ80WhenActivationsHaveOutliers) {
  const Source source(StorageNamed("int8"), 64, 512);
  Grid x = Grid::Random(16, 512, 2);
  for (int row = 0; row < x.rows; ++row) {
    for (int col = 5; col < x.cols; col += 100) x(row, col) *= 20;
  }
  const Grid exact = ExactProduct(x, source.values);
  const Grid peer = ExactProduct(RoundLikeQ80(x), RoundLikeQ80(source.values));
  ThreadPool pool(1);
  LinearOps ops(pool, cpu::Isa::kScalar, DType::kBFloat16);
  EXPECT_LT(RelativeRms(Multiply(ops, x, *source.Load(ops)), exact), RelativeRms(peer, exact));
}

TEST(Linear, SpansAreSummedApartAndOddInputsFirst) {
  // Next to 2^24, a one is lost and a two is not.
  Grid x(2, 1024);
  x(0, 0) = x(1, 0) = 0x1p24F;
  x(0, 512) = x(0, 514) = 1;
  x(1, 2) = 1;
  x(1, 3) = -0x1p24F;
  const Source ones(StorageNamed("bfloat16"), Grid(1, 1024, 1));
  OnEveryBackend([&](LinearOps& ops) {
    const Grid out = Multiply(ops, x, *ones.Load(ops));
    EXPECT_EQ(out(0, 0), 0x1p24F + 2);
    EXPECT_EQ(out(1, 0), 1);
  });
}

// One product of each storage, with and without a bias and accumulation.
class Mixture {
 public:
  static constexpr int kInputs = 70;

  // `rows_of(i)` gives the first row and the number of rows of `x` that product i takes.
  template <typename RowsOf>
  Mixture(LinearOps& ops, const RowsOf& rows_of) {
    outs.reserve(Storages().size());
    biases_.reserve(Storages().size());
    for (int i = 0; i < Count(Storages()); ++i) {
      const auto [first, rows] = rows_of(i);
      const int outputs = 5 + 3 * i;
      const Weight& weight =
          *weights_.emplace_back(Source(Storages()[i], outputs, kInputs, i).Load(ops));
      Grid& out = outs.emplace_back(Grid::Random(rows, outputs, i));
      biases_.push_back({Buffer(&bias_(0, 0), [](float*) {}), outputs});
      const Projection projection{&weight, i % 2 == 0 ? &biases_.back() : nullptr, out.View(),
                                  i % 3 == 0};
      products.push_back({x.View().Rows(first, rows), projection});

      Grid& alone = expected.emplace_back(Multiply(ops, x.Rows(first, rows), weight));
      for (int row = 0; row < rows; ++row) {
        for (int col = 0; col < outputs; ++col) {
          if (projection.bias != nullptr) alone(row, col) += bias_(0, col);
          if (projection.accumulate) alone(row, col) += out(row, col);
        }
      }
    }
  }

  void ExpectEachAsAlone() const {
    for (int i = 0; i < Count(outs); ++i) {
      EXPECT_EQ(Difference(outs[i], expected[i]), "") << Storages()[i].name;
    }
  }

  Grid x = Grid::Random(20, kInputs, 2);
  std::vector<cpu::Product> products;
  std::vector<Grid> outs;
  std::vector<Grid> expected;

 private:
  Grid bias_ = Grid::Random(1, 100, 3);
  std::vector<std::unique_ptr<Weight>> weights_;
  std::vector<Vector> biases_;
};

TEST(Linear, ProjectionsOfMixedFormatsShareAnInput) {
  OnEveryBackend([](LinearOps& ops) {
    Mixture mixture(ops, [](int) { return std::pair(0, 11); });
    std::vector<Projection> projections;
    projections.reserve(mixture.products.size());
    for (const cpu::Product& product : mixture.products) projections.push_back(product.projection);
    ops.Linear(mixture.products[0].x, projections);
    mixture.ExpectEachAsAlone();
  });
}

TEST(Linear, GroupedProductsEqualSeparateOnes) {
  ThreadPool pool(3);
  for (const auto& [name, ops] : Backends(pool, DType::kBFloat16)) {
    SCOPED_TRACE(name);
    // Pairs share their rows, like an expert's gate and up. Some have none.
    Mixture mixture(*ops, [](int i) { return std::pair(i / 4, i / 2 * 5 % 15); });
    ops->LinearGrouped(mixture.products);
    mixture.ExpectEachAsAlone();
  }
}

TEST(Weights, StayAtTheirStoredWidth) {
  for (const auto& [name, bits] :
       std::vector<std::pair<std::string, double>>{{"bfloat16", 16},
                                                   {"int8", 8.5},
                                                   {"int4", 4.5},
                                                   {"fp8", 8.125},
                                                   {"fp8_block", 8.125},
                                                   {"fp8_tensor", 8.0625},
                                                   {"int4_128_zeros", 4.1875},
                                                   {"mxfp4", 4.25},
                                                   {"nvfp4", 4.5}}) {
    const Source source(StorageNamed(name), 32, 512);
    HostMatrix shape = source.Host();
    shape.data = nullptr;
    OnEveryBackend([&](LinearOps& ops) {
      EXPECT_EQ(source.Load(ops)->bytes(), bits * 32 * 512 / 8) << source.storage.name;
      EXPECT_EQ(ops.WeightBytes(shape, source.storage.quantization), source.Load(ops)->bytes());
    });
  }
}

TEST(Weights, EncodingsThatNoKernelTakesAreRefused) {
  EXPECT_TRUE((Encoding{.group_inputs = 2880}.Supports(2880)));
  EXPECT_FALSE((Encoding{.group_inputs = 48}.Supports(2880)));
  EXPECT_FALSE((Encoding{.group_inputs = 8}.Supports(2880)));
  EXPECT_FALSE((Encoding{.group_inputs = -1}.Supports(2880)));
  EXPECT_FALSE((Encoding{.group_inputs = 32, .group_outputs = 0}.Supports(2880)));
  EXPECT_FALSE((Encoding{.code_type = CodeType::kE4M3, .group_inputs = 16}.Supports(2880)));
}

class Quantizing : public testing::Test {
 protected:
  Grid Round(const Grid& values, Quantization quantization) {
    return EmbedAll(ops_, *Source({.quantization = quantization}, values).Load(ops_));
  }

 private:
  ThreadPool pool_{1};
  LinearOps ops_{pool_, cpu::Isa::kScalar, DType::kFloat32};
};

TEST_F(Quantizing, Int4IsCloserThanQ40) {
  Grid values = Grid::Random(64, 512, 1);
  for (const char* tails : {"normal", "heavy"}) {
    EXPECT_LT(RelativeRms(Round(values, Quantization::kInt4), values),
              RelativeRms(RoundLikeQ40(values), values))
        << tails;
    for (float& value : values.data) value *= std::abs(value);
  }
}

TEST_F(Quantizing, Int8DoesNotWrapWhenItsScaleIsDenormal) {
  for (const float steps : {0.4F, 1.4F, 2.49F}) {
    const Grid values(1, 32, 127 * steps * 0x1p-24F);
    EXPECT_LT(RelativeRms(Round(values, Quantization::kInt8), values), 0.01);
  }
}

TEST_F(Quantizing, Fp8TakesTheNearestCodeAndTiesGoToEven) {
  // The last weight of a row makes its scale one.
  Grid values(126, 6, 448);
  Grid expected = values;
  for (int code = 0; code < values.rows; ++code) {
    const auto low = static_cast<float>(E4M3Value(code));
    const auto high = static_cast<float>(E4M3Value(code + 1));
    const float middle = (low + high) / 2;
    const std::array given{low, std::nextafter(middle, low), middle, std::nextafter(middle, high),
                           -high};
    const std::array rounded{low, low, code % 2 == 0 ? low : high, high, -high};
    std::ranges::copy(given, &values(code, 0));
    std::ranges::copy(rounded, &expected(code, 0));
  }
  EXPECT_EQ(Difference(Round(values, Quantization::kFp8), expected), "");
}

}  // namespace
}  // namespace lockstep::test
