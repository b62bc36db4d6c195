<View>
  <RectangleLabels name="box" toName="image">
    <Label value="Person"/>
  </RectangleLabels>
  <Image name="image" value="$image" zoom="true"/>
</View>
