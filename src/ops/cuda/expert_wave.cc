#include "ops/cuda/expert_wave.h"

#include <algorithm>
#include <array>
#include <span>

#include "ops/cuda/kernels/rows.h"

namespace lockstep::cuda {

int RoutingThreads(int items) { return std::min(RoundUp(items, kWarp), kRowThreads); }

ExpertWave::ExpertWave(const Context& context, const Experts& experts, Matrix x,
                       const Routing& routing, Matrix out)
    : context_(context),
      experts_(experts),
      x_(x),
      top_k_(routing.top_k()),
      visits_(x.rows * top_k_),
      padded_visits_(Padded(x.rows) * top_k_),
      routing_(routing),
      out_(out) {}

void ExpertWave::Run() {
  Launcher& launcher = context_.launcher;
  const int routed = Count(experts_.routed);
  const int panel_rows = PanelRows();
  panels_ = std::min(padded_visits_, routed + padded_visits_ / panel_rows);
  context_.workspace.Divide([&](Workspace& space) {
    Divide(space);
    grouped_ = {space.Take<int>(visits_), space.Take<int>(visits_), space.Take<Panel>(panels_),
                space.Take<int>(1)};
  });

  launcher.Add(kGroupVisits, {{}, {RoutingThreads(std::max(routed, panels_))}, 4 * routed},
               GroupArgs{ViewOf(routing_.experts), top_k_, grouped_, visits_, routed, panel_rows});
  Activate();
  if (experts_.gather) {
    const std::array both{routed_.activations, shared_.activations};
    experts_.gather(std::span(both).first(experts_.shared ? 2 : 1));
  }
  ProjectDown();
  launcher.Add(kMixResults,
               {{Padded(x_.rows), CeilDiv(out_.cols, kRowThreads)}, {RoutingThreads(out_.cols)}},
               MixArgs{ViewOf(routed_.results), ViewOf(routing_.weights), top_k_,
                       ViewOf(shared_.results), ViewOf(out_), x_.rows, out_.cols});
}

ExpertWave::Matrices ExpertWave::TakeMatrices(Workspace& space, Matrix activations, int first,
                                              int local) const {
  return {activations, activations.data != nullptr ? activations.Cols(first, local) : Matrix{},
          space.Take(activations.rows, out_.cols)};
}

}  // namespace lockstep::cuda
