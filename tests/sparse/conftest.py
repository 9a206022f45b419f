import pytest
import torch

from mcln_sparse.sparse.voxels import voxelise


@pytest.fixture(scope="session")
def make_pyramid():
    """Three levels over scenes that fill parts of [-8, 8)³, in unit voxels."""

    def make(points=400, scenes=2, seed=0, device="cpu"):
        xyz = torch.rand(scenes, points, 3, generator=torch.Generator().manual_seed(seed)) * 15.9 - 8
        xyz[:, ::2, 2] *= 0.1  # a dense slab amid lone voxels
        return voxelise(xyz.to(device), 1.0, 3)

    return make


@pytest.fixture(scope="session")
def make_operands():
    """Features, a kernel, and the gradient of their convolution."""

    def make(pyramid, source, target, in_width, out_width):
        generator = torch.Generator().manual_seed(1)
        offsets = 27 if source == target else 8
        features = torch.randn(len(pyramid.keys[source]), in_width, generator=generator)
        kernel = torch.randn(offsets, in_width, out_width, generator=generator) / (offsets * in_width) ** 0.5
        gradient = torch.randn(len(pyramid.keys[target]), out_width, generator=generator)
        return [tensor.to(pyramid.point_rows.device) for tensor in (features, kernel, gradient)]

    return make


@pytest.fixture(scope="session")
def differentiate():
    """A convolution's output and both of its gradients, in float32 on the CPU."""

    def run(convolve, operands, *levels):
        features, kernel = (tensor.detach().requires_grad_() for tensor in operands[:2])
        output = convolve(features, kernel, *levels)
        gradients = torch.autograd.grad(output, (features, kernel), operands[2].to(output.dtype))
        return [tensor.detach().float().cpu() for tensor in (output, *gradients)]

    return run
