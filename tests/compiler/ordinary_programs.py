"""Thirty NumPy programs, written by a model that had not read the compiler's limits, with their arguments."""

import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def logsumexp(x, axis):
    m = x.max(axis=axis, keepdims=True)
    return np.squeeze(m, axis) + np.log(np.exp(x - m).sum(axis=axis))


def norm_cdf(x):
    return 0.5 * (1 + math.erf(x / math.sqrt(2)))


def ridge_regression(w, X, y, lam):
    n = len(y)
    residual = y - X @ w
    mse = np.sum(residual**2) / n
    return mse + lam * np.dot(w, w)


def gauss_seidel(b, A, sweeps=15):
    n = len(b)
    x = np.zeros(n)
    for _ in range(sweeps):
        for i in range(n):
            s = np.dot(A[i, :i], x[:i]) + np.dot(A[i, i + 1 :], x[i + 1 :])
            x[i] = (b[i] - s) / A[i, i]
    return np.sum(x**2)


def lotka_volterra_rk4(params, y0, dt, steps):
    a, b, c, d = params

    def rhs(y):
        prey, pred = y
        return np.array([a * prey - b * prey * pred, c * prey * pred - d * pred])

    y = y0
    for _ in range(steps):
        k1 = rhs(y)
        k2 = rhs(y + 0.5 * dt * k1)
        k3 = rhs(y + 0.5 * dt * k2)
        k4 = rhs(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y[0]


def kmeans_lloyd(X, k, iters=5):
    centers = X[:k].copy()
    for _ in range(iters):
        dist = np.linalg.norm(X[:, np.newaxis] - centers, axis=2)
        labels = np.argmin(dist, axis=1)
        for j in range(k):
            members = X[labels == j]
            if len(members) > 0:
                centers[j] = members.mean(axis=0)
    return np.sum((X - centers[labels]) ** 2)


def lstm_sequence(Wx, Wh, b, xs, target):
    H = Wh.shape[0]
    h = np.zeros((xs.shape[1], H))
    c = np.zeros_like(h)
    for x in xs:
        gates = x.dot(Wx) + h.dot(Wh) + b
        i = sigmoid(gates[:, :H])
        f = sigmoid(gates[:, H : 2 * H])
        o = sigmoid(gates[:, 2 * H : 3 * H])
        g = np.tanh(gates[:, 3 * H :])
        c = f * c + i * g
        h = o * np.tanh(c)
    return np.mean((h - target) ** 2)


def kalman_tracking_nll(log_noise, zs, dt):
    q, r = np.exp(log_noise)
    F = np.array([[1, dt], [0, 1]])
    Q = q * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    x, P = np.zeros(2), np.eye(2)
    nll = 0.0
    for z in zs:
        x = F @ x
        P = F @ P @ F.T + Q
        y = z - x[0]
        s = P[0, 0] + r
        K = P[:, 0] / s
        x = x + K * y
        P = P - np.outer(K, P[0])
        nll += 0.5 * (np.log(2 * np.pi * s) + y**2 / s)
    return nll


def total_variation_denoise(img, noisy, lam):
    gx = np.diff(img, axis=1, append=img[:, -1:])
    gy = np.diff(img, axis=0, append=img[-1:, :])
    tv = np.sqrt(gx**2 + gy**2 + 1e-4).sum()
    return 0.5 * np.linalg.norm(img - noisy, "fro") ** 2 + lam * tv


def fir_snr(taps, noisy, clean):
    filtered = np.convolve(noisy, taps, mode="same")
    noise_power = np.mean((filtered - clean) ** 2)
    signal_power = np.mean(clean**2)
    return 10 * np.log10(signal_power / noise_power)


def xy_model_energy(theta, J, field):
    energy = 0.0
    for axis in (0, 1):
        energy -= J * np.cos(theta - np.roll(theta, 1, axis=axis)).sum()
    energy -= field * np.cos(theta).sum()
    return energy / theta.size


def bond_price(zero_rates, tenors, coupon, maturity):
    times = np.arange(0.5, maturity + 0.25, 0.5)
    cashflows = np.full(len(times), 100 * coupon / 2)
    cashflows[-1] += 100
    rates = np.interp(times, tenors, zero_rates)
    return float(np.dot(cashflows, np.exp(-rates * times)))


def conv_relu_pool(kernel, image):
    kh, kw = kernel.shape
    padded = np.pad(image, 1)
    out = np.empty(image.shape)
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = np.sum(padded[i : i + kh, j : j + kw] * kernel)
    out = np.maximum(out, 0)
    pooled = out.reshape(out.shape[0] // 2, 2, -1, 2).max(axis=(1, 3))
    return pooled.mean()


def pca_explained_variance(X, k):
    Z = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    U, s, Vt = np.linalg.svd(Z, full_matrices=False)  # noqa: RUF059
    variance = s**2 / (len(X) - 1)
    return variance[:k].sum() / variance.sum()


def softmax_cross_entropy(W, X, labels):
    logits = X @ W
    logits -= logits.max(axis=1, keepdims=True)
    log_probs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return -log_probs[np.arange(len(labels)), labels].mean()


def contrastive_loss(a, b, temperature=0.2):
    a = a / np.linalg.norm(a, axis=1, keepdims=True)
    b = b / np.linalg.norm(b, axis=1, keepdims=True)
    sim = a @ b.T / temperature
    return np.mean(logsumexp(sim, axis=1) - np.diag(sim))


def value_iteration(rewards, transitions, gamma=0.9):
    V = np.zeros(rewards.shape[0])
    for _ in range(30):
        Q = rewards + gamma * np.tensordot(transitions, V, axes=1)
        V = Q.max(axis=1)
    return V.mean()


def american_put(params, strike, T, n):
    spot, vol, r = params
    dt = T / n
    u = np.exp(vol * np.sqrt(dt))
    p = (np.exp(r * dt) - 1 / u) / (u - 1 / u)
    prices = spot * u ** np.arange(-n, n + 1, 2)
    value = np.maximum(strike - prices, 0)
    for _ in range(n):
        prices = prices[:-1] * u
        value = np.exp(-r * dt) * (p * value[1:] + (1 - p) * value[:-1])
        value = np.maximum(value, strike - prices)
    return value[0]


def fem_bar_compliance(areas, load, E=10.0):
    n = len(areas)
    K = np.zeros((n + 1, n + 1))
    for e in range(n):
        K[np.ix_([e, e + 1], [e, e + 1])] += E * areas[e] * n * np.array([[1, -1], [-1, 1]])
    f = np.zeros(n)
    f[-1] = load
    return f @ np.linalg.solve(K[1:, 1:], f)


def periodic_coulomb(pos, charges, box):
    delta = pos[:, None, :] - pos[None, :, :]
    delta -= box * np.round(delta / box)
    r2 = np.sum(delta**2, axis=-1)
    np.fill_diagonal(r2, np.inf)
    return 0.5 * np.sum(np.outer(charges, charges) / np.sqrt(r2))


def gp_upper_confidence(x_new, x, y, ell=1.2):
    def matern(a, b):
        r = np.sqrt(3) * np.abs(np.subtract.outer(a, b)) / ell
        return (1 + r) * np.exp(-r)

    K = matern(x, x)
    K[np.diag_indices_from(K)] += 1e-2
    Ks = matern(x, x_new)
    A = np.linalg.solve(K, Ks)
    var = 1 - np.sum(Ks * A, axis=0)
    return np.max(A.T @ y + 2 * np.sqrt(var))


def black_scholes_book(vols, spot, strikes, r, T):
    total = 0.0
    for vol, K in zip(vols, strikes):  # noqa: B905
        d1 = (np.log(spot / K) + (r + 0.5 * vol**2) * T) / (vol * np.sqrt(T))
        d2 = d1 - vol * np.sqrt(T)
        total += spot * norm_cdf(d1) - K * np.exp(-r * T) * norm_cdf(d2)
    return total


def yule_walker_variance(x, order):
    x = x - np.mean(x)
    n = x.size
    acf = np.correlate(x, x, mode="full")[n - 1 :] / n
    R = np.array([[acf[abs(i - j)] for j in range(order)] for i in range(order)])
    phi = np.linalg.solve(R, acf[1 : order + 1])
    return acf[0] - phi @ acf[1 : order + 1]


def kepler_mean_radius(M, e):
    E = M.copy()
    for _ in range(20):
        step = (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        E -= step
        if np.max(np.abs(step)) < 1e-12:
            break
    return np.mean(np.hypot(np.cos(E) - e, np.sqrt(1 - e**2) * np.sin(E)))


def expected_shortfall(w, scenarios, level=0.9):
    losses = -scenarios @ w
    var = np.quantile(losses, level)
    tail = losses[losses >= var]
    return tail.mean()


def graph_convolution(features, W, edges):
    src, dst = edges.T
    agg = features.copy()
    np.add.at(agg, dst, features[src])
    degree = np.bincount(dst, minlength=len(features)) + 1
    hidden = np.tanh(agg / degree[:, None] @ W)
    return np.sum(hidden.mean(axis=0) ** 2)


def lennard_jones(pos, eps=1.0, sigma=1.0):
    i, j = np.triu_indices(len(pos), k=1)
    r = np.linalg.norm(pos[i] - pos[j], axis=1)
    sr6 = (sigma / r) ** 6
    return 4 * eps * np.sum(sr6**2 - sr6)


def kabsch_rmsd(P, Q):
    P = P - P.mean(axis=0)
    Q = Q - Q.mean(axis=0)
    U, _, Vt = np.linalg.svd(P.T @ Q)
    if np.linalg.det(U @ Vt) < 0:
        U[:, -1] *= -1
    return np.sqrt(np.sum((P @ U @ Vt - Q) ** 2) / len(P))


def sharpe_ratio(weights, returns, rf=0.0001):
    w = weights / weights.sum()
    cov = np.cov(returns, rowvar=False)
    excess = returns.mean(axis=0) @ w - rf
    return np.sqrt(252) * excess / np.sqrt(w @ cov @ w)


def gaussian_kl(mu, log_var, prior_std):
    assert mu.shape == log_var.shape
    ratio = np.exp(log_var) / prior_std**2
    kl = 0.5 * (ratio + (mu / prior_std) ** 2 - 1 - np.log(ratio))
    return kl.sum(axis=1).mean()


def detrended_durbin_watson(y, t):
    coeffs = np.polyfit(t, y, 2)
    resid = y - np.polyval(coeffs, t)
    numerator = np.sum(np.diff(resid) ** 2)
    return numerator / np.sum(resid**2)


def cox_partial_likelihood(beta, X, time, event):
    order = np.argsort(-time)
    eta = X[order] @ beta
    log_risk = np.log(np.cumsum(np.exp(eta)))
    return -np.sum((eta - log_risk)[event[order]])


def normal(*shape):
    return rng.standard_normal(shape)


def uniform(low, high, *shape):
    return rng.uniform(low, high, shape)


def spd(n):
    A = normal(n, n)
    return A @ A.T / n + np.eye(n)


rng = np.random.default_rng(0)

PROGRAMS = [
    (ridge_regression, (normal(4), normal(20, 4), normal(20), 0.1)),
    (gauss_seidel, (normal(5), spd(5))),
    (lotka_volterra_rk4, (np.array([1.1, 0.4, 0.1, 0.4]), np.array([10.0, 5.0]), 0.05, 30)),
    (kmeans_lloyd, (normal(24, 2), 3)),
    (lstm_sequence, (0.5 * normal(3, 16), 0.5 * normal(4, 16), normal(16), normal(5, 2, 3), normal(2, 4))),
    (kalman_tracking_nll, (np.array([-1.0, -0.5]), np.cumsum(normal(12)), 0.5)),
    (total_variation_denoise, (normal(6, 6), normal(6, 6), 0.3)),
    (fir_snr, (normal(5), normal(30), normal(30))),
    (xy_model_energy, (uniform(-3, 3, 5, 5), 1.0, 0.2)),
    (bond_price, (uniform(0.02, 0.05, 5), np.array([0.25, 1.0, 2.0, 5.0, 10.0]), 0.04, 7)),
    (conv_relu_pool, (normal(3, 3), normal(6, 6))),
    (pca_explained_variance, (normal(12, 4), 2)),
    (softmax_cross_entropy, (normal(4, 3), normal(12, 4), rng.integers(0, 3, 12))),
    (contrastive_loss, (normal(6, 4), normal(6, 4))),
    (value_iteration, (normal(4, 2), rng.dirichlet(np.ones(4), (4, 2)))),
    (american_put, (np.array([100.0, 0.25, 0.04]), 103.0, 1.0, 12)),
    (fem_bar_compliance, (uniform(1, 2, 6), 1.0)),
    (periodic_coulomb, (uniform(0, 4, 6, 3), normal(6), 4.0)),
    (gp_upper_confidence, (uniform(0, 5, 4), np.linspace(0, 5, 8), normal(8))),
    (black_scholes_book, (uniform(0.15, 0.4, 5), 100.0, np.linspace(90, 110, 5), 0.03, 1.0)),
    (yule_walker_variance, (normal(30), 3)),
    (kepler_mean_radius, (uniform(0.3, 2.8, 6), 0.3)),
    (expected_shortfall, (uniform(0, 1, 4), normal(50, 4))),
    (graph_convolution, (normal(6, 3), normal(3, 2), rng.integers(0, 6, (12, 2)))),
    (lennard_jones, (1.2 * np.indices((2, 2, 2)).reshape(3, -1).T + 0.05 * normal(8, 3),)),
    (kabsch_rmsd, (normal(7, 3), normal(7, 3))),
    (sharpe_ratio, (uniform(0.5, 1.5, 4), 0.01 * normal(40, 4) + 0.001)),
    (gaussian_kl, (normal(4, 3), normal(4, 3), 0.1 * normal(4, 3) + 1)),
    (detrended_durbin_watson, (normal(15), np.linspace(-1, 1, 15))),
    (cox_partial_likelihood, (normal(3), normal(15, 3), uniform(0, 10, 15), rng.random(15) < 0.7)),
]
