// The 3D picture: points, masks and boxes. Colours go to the screen as stored, in sRGB.

const POINT_VERTEX = `
  attribute vec3 rgb;
  attribute float mark; // 1: in the answer's mask, 2: in the true mask, 3: in both
  uniform float diameter, cut, coloured;
  uniform vec3 low, high, answer, truth;
  varying vec3 colour;
  void main() {
    vec4 world = modelMatrix * vec4(position, 1.0);
    vec4 eye = viewMatrix * world;
    vec3 byHeight = mix(vec3(0.36, 0.45, 0.60), vec3(0.93, 0.92, 0.86), smoothstep(low.z, high.z + 0.01, world.z));
    colour = mix(byHeight, rgb, coloured);
    if (mark > 0.5) {
      float light = 0.75 + 0.4 * dot(colour, vec3(0.333));
      colour = mix(colour, (mark == 2.0 ? truth : answer) * light, 0.85);
    } else {
      colour = mix(colour, vec3(0.45), 0.15) * 0.92; // so that no real colour is as bright as a mask
    }
    // Walls between the camera and the room are cut down to a skirting.
    vec2 behindLow = step(cameraPosition.xy, low.xy) * step(world.xy, low.xy + 0.07);
    vec2 behindHigh = step(high.xy, cameraPosition.xy) * step(high.xy - 0.07, world.xy);
    bool inTheWay = length(behindLow + behindHigh) > 0.0 && world.z > low.z + 0.2;
    gl_PointSize = clamp(diameter / -eye.z, 1.5, 48.0);
    gl_Position = (world.z > cut || inTheWay) && mark < 0.5 ? vec4(2.0, 2.0, 2.0, 1.0) : projectionMatrix * eye;
  }`;

const POINT_FRAGMENT = `
  varying vec3 colour;
  void main() {
    if (length(gl_PointCoord - 0.5) > 0.5) discard;
    gl_FragColor = vec4(colour, 1.0);
  }`;

// Eye-dome lighting: a pixel darkens where its neighbours are nearer, which shows shape without normals.
const SHADE_FRAGMENT = `
  uniform sampler2D colours, depths;
  uniform vec2 reach;
  uniform vec3 background;
  varying vec2 at;
  float logDistance(vec2 where) { return -log2(max(1.0 - texture2D(depths, where).x, 1e-7)); }
  void main() {
    if (texture2D(depths, at).x == 1.0) { gl_FragColor = vec4(background, 1.0); return; }
    float own = logDistance(at), shade = 0.0;
    for (int i = 0; i < 16; i++) {
      float angle = float(i) * 2.4; // a sunflower spiral
      vec2 offset = reach * (1.0 + 0.5 * float(i)) * vec2(cos(angle), sin(angle));
      shade += clamp(own - logDistance(at + offset), 0.0, 0.03);
    }
    gl_FragColor = vec4(texture2D(colours, at).rgb * 1.15 * exp(-3.2 * shade), 1.0);
  }`;

const cssColour = (name) => new THREE.Color(getComputedStyle(document.body).getPropertyValue(name).trim());

class Stage {
  constructor(canvas) {
    this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
    this.renderer.autoClear = false;
    this.renderer.setPixelRatio(Math.min(devicePixelRatio, 2));
    this.camera = new THREE.PerspectiveCamera(35, 1, 0.1, 500);
    this.camera.up.set(0, 0, 1);
    this.controls = new THREE.OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", () => this.requestDraw());

    const stored = (name) => ({ value: cssColour(name).convertLinearToSRGB() });
    this.uniforms = {
      diameter: { value: 1 }, cut: { value: 0 }, coloured: { value: 1 },
      low: { value: new THREE.Vector3() }, high: { value: new THREE.Vector3() },
      answer: stored("--answer"), truth: stored("--truth"),
    };
    this.points = new THREE.Points(
      new THREE.BufferGeometry(),
      new THREE.ShaderMaterial({ uniforms: this.uniforms, vertexShader: POINT_VERTEX, fragmentShader: POINT_FRAGMENT }),
    );
    this.points.frustumCulled = false;

    this.target = new THREE.WebGLRenderTarget(1, 1, { depthTexture: new THREE.DepthTexture(1, 1) });
    this.shading = new THREE.Mesh(new THREE.PlaneGeometry(2, 2), new THREE.ShaderMaterial({
      uniforms: {
        colours: { value: this.target.texture }, depths: { value: this.target.depthTexture },
        reach: { value: new THREE.Vector2() }, background: stored("--stage"),
      },
      vertexShader: "varying vec2 at; void main() { at = uv; gl_Position = vec4(position.xy, 0.0, 1.0); }",
      fragmentShader: SHADE_FRAGMENT,
      depthTest: false,
    }));
    this.shading.frustumCulled = false;

    const edges = new THREE.LineSegmentsGeometry().fromEdgesGeometry(new THREE.EdgesGeometry(new THREE.BoxGeometry()));
    this.boxes = ["--answer", "--truth"].map((name, index) => {
      const material = new THREE.LineMaterial({ color: cssColour(name), linewidth: 2.5 - index, depthTest: false });
      return Object.assign(new THREE.LineSegments2(edges, material), { renderOrder: index + 1, visible: false });
    });
    this.overlay = new THREE.Scene().add(this.shading, ...this.boxes);
    new ResizeObserver(() => this.requestDraw()).observe(canvas);
  }

  // `xyz` holds 16-bit fractions of the view's size; `rgb` is null for a scan without colours.
  showScene(view, xyz, rgb) {
    this.points.geometry.dispose();
    this.points.geometry = new THREE.BufferGeometry()
      .setAttribute("position", new THREE.BufferAttribute(xyz, 3, true))
      .setAttribute("rgb", new THREE.BufferAttribute(rgb ?? new Uint8Array(xyz.length), 3, true))
      .setAttribute("mark", new THREE.BufferAttribute(new Uint8Array(xyz.length / 3), 1));
    this.points.position.fromArray(view.low);
    this.points.scale.fromArray(view.size);
    this.spacing = view.spacing;
    this.uniforms.coloured.value = rgb ? 1 : 0;
    this.uniforms.low.value.fromArray(view.bounds[0]);
    this.uniforms.high.value.fromArray(view.bounds[1]);

    const bounds = new THREE.Box3().setFromArray(view.bounds.flat());
    const distance = 1.5 * Math.max(bounds.getSize(new THREE.Vector3()).length(), 1);
    bounds.getCenter(this.controls.target).z = 0.8 * bounds.min.z + 0.2 * bounds.max.z;
    this.camera.position.set(0.27, -0.63, 0.73).setLength(distance).add(this.controls.target);
    this.controls.update();
  }

  // Each is {box, mask} or null. A mask has one bit for each point.
  showObjects(answer, truth) {
    const marks = this.points.geometry.getAttribute("mark");
    marks.array.fill(0);
    [answer, truth].forEach((object, index) => {
      this.boxes[index].visible = Boolean(object);
      if (!object) return;
      this.boxes[index].position.fromArray(object.box);
      this.boxes[index].scale.fromArray(object.box.map((length) => Math.max(length, 1e-3)), 3);
      for (let i = 0; i < marks.count; i++) marks.array[i] |= ((object.mask[i >> 3] >> (i & 7)) & 1) << index;
    });
    marks.needsUpdate = true;
    this.requestDraw();
  }

  cutAbove(height) {
    this.uniforms.cut.value = height;
    this.requestDraw();
  }

  requestDraw() {
    this.pendingFrame ||= requestAnimationFrame(() => {
      this.pendingFrame = 0;
      this.draw();
    });
  }

  draw() {
    const { renderer, camera } = this;
    const { clientWidth: width, clientHeight: height } = renderer.domElement;
    if (!width || !height || !this.spacing) return;
    if (!renderer.getSize(new THREE.Vector2()).equals({ x: width, y: height })) renderer.setSize(width, height, false);
    const pixels = renderer.getDrawingBufferSize(new THREE.Vector2());
    this.target.setSize(pixels.x, pixels.y);
    camera.aspect = width / height;
    camera.zoom = Math.min(camera.aspect, 1);
    camera.updateProjectionMatrix();
    this.uniforms.diameter.value = 1.9 * this.spacing * camera.projectionMatrix.elements[5] * pixels.y / 2;
    this.shading.material.uniforms.reach.value.set(1.5 / width, 1.5 / height);
    for (const [target, scene] of [[this.target, this.points], [null, this.overlay]]) {
      renderer.setRenderTarget(target);
      renderer.clear();
      renderer.render(scene, camera);
    }
  }
}
