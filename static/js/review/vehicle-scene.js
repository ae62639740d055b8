// Renders a vehicle in water. As in the gallery, +Z is up, +X is forward, and azimuth 0 faces the vehicle's front.
import * as THREE from "../../vendor/three/three.module.min.js";

const SKY_COLOR = 0xdfe8ee;
const CAMERA_DISTANCE_VEHICLE_LENGTHS = 2.5;
const decodeBase64 = (base64) => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));

/** Resolve to a textured THREE.Mesh. Both fields are base64; `corners` has 8 float32 per vertex: position, normal and UV. */
async function createPartMesh({ corners: vertexData, texture }) {
  const buffer = new THREE.InterleavedBuffer(new Float32Array(decodeBase64(vertexData).buffer), 8);
  const geometry = new THREE.BufferGeometry();
  for (const [name, itemSize, offset] of [["position", 3, 0], ["normal", 3, 3], ["uv", 2, 6]]) {
    geometry.setAttribute(name, new THREE.InterleavedBufferAttribute(buffer, itemSize, offset));
  }
  const map = new THREE.Texture(await createImageBitmap(new Blob([decodeBase64(texture)])));
  Object.assign(map, { flipY: false, colorSpace: THREE.SRGBColorSpace, wrapS: THREE.RepeatWrapping, wrapT: THREE.RepeatWrapping, anisotropy: 4, needsUpdate: true });
  const material = new THREE.MeshPhongMaterial({ map, side: THREE.DoubleSide, shininess: 40 });
  // Generated faces have inconsistent winding, so flip each normal toward the camera.
  material.onBeforeCompile = (shader) => {
    shader.fragmentShader = shader.fragmentShader.replace("#include <normal_fragment_maps>", "normal = faceforward(normal, -vViewPosition, normal);");
  };
  return new THREE.Mesh(geometry, material);
}

/** Return a renderer `{ setVehicle, render }` for `canvas`. Throw if WebGL is unavailable. */
export function createVehicleRenderer(canvas) {
  const renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
  const scene = Object.assign(new THREE.Scene(), { background: new THREE.Color(SKY_COLOR), fog: new THREE.Fog(SKY_COLOR, 30, 120) });
  const camera = new THREE.PerspectiveCamera(17, 1.6, 2, 200);
  const [skyLight, sunLight] = [new THREE.HemisphereLight(0xffffff, 0x555555, 2), new THREE.DirectionalLight(0xffffff, 1.1)];
  // Opaque, as flood water is: the waterline is then as sharp as the photo's.
  const water = new THREE.Mesh(new THREE.CircleGeometry(150), new THREE.MeshBasicMaterial());
  const vehicle = new THREE.Group();
  let vehicleSize = { length: 4.5, height: 1.5 };
  camera.up.set(0, 0, 1);
  skyLight.position.set(0, 0, 1);
  scene.add(skyLight, sunLight, water, vehicle);

  return {
    /** Replace the vehicle with `mesh` (`{ parts, length, height }`), and free the previous one's GPU resources. */
    async setVehicle(mesh) {
      const parts = await Promise.all(mesh.parts.map(createPartMesh));
      for (const { geometry, material } of vehicle.children) [geometry, material.map, material].forEach((resource) => resource.dispose());
      vehicle.clear().add(...parts);
      vehicleSize = mesh;
    },
    /** Render the vehicle in water of `depthMeters`, from the given camera angles. Do nothing if the canvas is hidden. */
    render(depthMeters, azimuthDegrees, elevationDegrees) {
      if (!canvas.clientWidth) return;
      const [azimuthRadians, elevationRadians] = [azimuthDegrees, elevationDegrees].map(THREE.MathUtils.degToRad);
      const target = new THREE.Vector3(0, 0, (depthMeters + vehicleSize.height) / 2);
      const cameraDirection = new THREE.Vector3(Math.cos(azimuthRadians) * Math.cos(elevationRadians), Math.sin(azimuthRadians) * Math.cos(elevationRadians), Math.sin(elevationRadians));
      camera.position.copy(target).addScaledVector(cameraDirection, CAMERA_DISTANCE_VEHICLE_LENGTHS * vehicleSize.length);
      camera.lookAt(target);
      sunLight.position.copy(cameraDirection).add(new THREE.Vector3(0.3, 0.3, 0.8));
      water.position.z = depthMeters;
      water.material.color.set(depthMeters ? 0x8a7654 : 0x8b9298);
      renderer.setDrawingBufferSize(canvas.clientWidth, canvas.clientWidth / camera.aspect, devicePixelRatio);
      renderer.render(scene, camera);
    },
  };
}
