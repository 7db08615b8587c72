#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/check.h"
#include "ops/ops.h"

// These check the arguments of Ops on every device, and stop the process if they do not fit.
namespace lockstep {

void CheckShape(Matrix x, int rows, int cols);
void CheckSize(Matrix x, std::size_t size);
void CheckFactors(Matrix factors, Matrix x, Matrix out);
void CheckNorm(Matrix x, int group_size, const Vector& gain, Matrix out);
void CheckLayerNorm(Matrix x, const Vector& gain, const Vector& bias, Matrix out);
void CheckRotation(Matrix angles, int head_dim, Matrix x);
void CheckConvolution(Matrix x, std::span<const int> offsets, const Vector& base, Matrix deltas,
                      Matrix out);
void CheckEmbedding(const Weight& table, std::span<const TokenId> tokens, Matrix out);
void CheckProduct(Matrix x, const Projection& projection);
void CheckHeadProducts(Matrix x, std::span<const std::unique_ptr<Weight>> heads, Matrix out);
void CheckRouter(Matrix logits, const RouterSpec& spec, const Routing& out);
void CheckMixture(Matrix x, const Routing& routing, const Experts& experts, Matrix out);

void CheckCache(const KvShape& shape);
void CheckStore(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer,
                const KvShape& shape);
void CheckAttention(Matrix q, std::span<const SequenceSpan> sequences, const AttentionSpec& spec,
                    const KvShape& shape, Matrix out);
void CheckIndexStore(Matrix k, std::span<const SequenceSpan> sequences, const IndexerSpec& spec,
                     const KvShape& shape);
void CheckChoice(Matrix q, std::optional<Matrix> weights, std::span<const SequenceSpan> sequences,
                 const IndexerSpec& spec, const KvShape& shape, Matrix chosen);

void CheckDeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                   const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out);
void CheckCausalConv(Matrix x, std::span<const StateSpan> sequences, const CausalConvSpec& spec,
                     Matrix states, std::optional<Matrix> out);
void CheckScan(const ScanInput& input, std::span<const StateSpan> sequences, const ScanSpec& spec,
               Matrix states, std::optional<Matrix> out);

}  // namespace lockstep
